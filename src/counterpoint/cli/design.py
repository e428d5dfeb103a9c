"""`counterpoint design` and `counterpoint skills`."""

import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import counterpoint
from counterpoint.cli import options, reports
from counterpoint.cli.output import Exit, count, say_json, say_written, warn
from counterpoint.errors import CounterpointError
from counterpoint.files import read_stdin, read_text

if TYPE_CHECKING:
    from counterpoint import Contest, Topology
    from counterpoint.repairer.rewriting import Draft


@click.command("design")
@click.argument("task", default="-")
@click.option("--out", required=True, type=options.PATH, metavar="DIR", help="A new or empty folder for the results.")
@click.option("--yes", is_flag=True, help="Ask nothing: neither to approve the topology nor to settle a contest.")
@click.option(
    "--topology", type=options.PATH, metavar="FILE", help="Use this topology.json, and ask the model for none."
)
@options.model
@options.rounds_max
@options.as_json
def design_command(
    task: str, out: Path, yes: bool, topology: Path | None, access: dict[str, Any], rounds_max: int, as_json: bool
) -> Exit:
    """Turn a task in prose into a verified protocol, with a model.

    TASK is the text, a file, or - for standard input.
    """
    from counterpoint.designer.folder import PROPOSED, TRANSCRIPT, require_empty

    prose, given = _read_task(task), counterpoint.load_topology(topology) if topology else None
    require_empty(out)
    asks = not yes and sys.stdin.isatty()
    result = counterpoint.design(
        prose,
        **access,
        rounds_max=rounds_max,
        topology=given,
        review=_review if asks else None,
        arbiter=_arbitrate if asks else None,
        transcript=out / TRANSCRIPT,
        progress=_progress,
    )
    written = counterpoint.write_design(result, out)
    if as_json:
        say_json({**result.to_json(), "written": list(map(str, written))})
    else:
        reports.headline(str(out), result.status, f"{count(len(result.rounds), 'round')}, {result.usage}")
        for line in filter(None, (result.reason, *result.notes)):
            reports.paragraph(line)
        reports.show_not_checked(result.not_checked)
        if result.contest:
            reports.show_diff(result.contest.diff)
            reports.paragraph(f"If you agree, design again with --topology {out / PROPOSED}.")
        reports.paragraph(f"See {out / 'report.md'}.")
        if result.status == "verified":
            _show_how_to_launch(out, access["model"] or os.environ.get("COUNTERPOINT_MODEL", ""))
    return reports.EXITS[result.status]


def _show_how_to_launch(out: Path, model: str) -> None:
    """With the user's coding agent, if that was the model."""
    kind, _, name = model.partition(":")
    command = ["counterpoint", "up", str(out), "--with", name if kind == "agent" else "gemini"]
    reports.paragraph(f"To put it to work: {shlex.join(command)}")
    reports.paragraph('Where a program must judge, as for tests, add --with AGENT=command:"SHELL COMMAND".')


def _read_task(task: str) -> str:
    from counterpoint.designer.topology import TASK_BYTES_MAX

    if task == "-":
        if sys.stdin.isatty():
            raise CounterpointError("There is no task. Give its text or a file, or pipe it in.")
        return read_stdin(bytes_max=TASK_BYTES_MAX)
    is_path = os.path.exists(task) or len(task.split()) == 1  # noqa: PTH110
    return read_text(task, bytes_max=TASK_BYTES_MAX).text if is_path else task


def _progress(number: int, draft: "Draft") -> None:
    warn(f"Round {number}: {draft.outcome}{', mended without the model' if draft.mechanical else ''}")


def _review(topology: "Topology") -> "Topology | str | None":
    from counterpoint.designer.feasibility import contradictions
    from counterpoint.designer.unchecked import not_checked

    def details(part: Any, *left_out: str) -> str:
        fields = part.model_dump(exclude_defaults=True, exclude=set(left_out)).items()
        return "; ".join(key if value is True else f"{key} {words(value)}" for key, value in fields)

    def words(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{amount} of {name}" for name, amount in value.items())
        if isinstance(value, tuple):
            return ", ".join(" or ".join(each) if isinstance(each, tuple) else each for each in value)
        return str(value)

    sections = {
        "Agents": [f"{each.name}  {details(each, 'name')}" for each in topology.agents],
        "Resources": [f"{each.name}  {details(each, 'name')}" for each in topology.resources],
        "Boards": [f"{each.name}  {details(each, 'name')}" for each in topology.boards],
        "Messages": [
            f"{each.sender} to {each.receiver}  {details(each, 'sender', 'receiver')}" for each in topology.channels
        ],
        "Work": [f"{each.agent} does {each.name}  {details(each, 'name', 'agent')}" for each in topology.work],
        "Decisions": [
            f"{each.agent}: {each.question}  {details(each, 'agent', 'question')}" for each in topology.decisions
        ],
        "Outcomes": [details(each) for each in topology.outcomes],
        "Goals": [" or ".join(goal) for goal in topology.goals],
        "Crashes": [str(topology.crashes)],
        "Assumptions": list(topology.assumptions),
        "Not checked": list(not_checked(topology)),
        "This cannot be met as written": contradictions(topology),
    }
    for title, lines in sections.items():
        if lines:
            warn("\n  ".join([f"\n{title}", *map(str.strip, lines)]))
    answer = click.prompt(
        "\nPress Enter to approve, say what to change, or type stop", default="", show_default=False, err=True
    )
    return {"": topology, "y": topology, "yes": topology, "stop": None, "n": None, "no": None}.get(
        answer.strip().lower(), answer
    )


def _arbitrate(contest: "Contest") -> bool | None:
    warn(f"\nThe model holds that the topology contradicts the task:\n  {contest.reason}\n\n{contest.diff}")
    answers = {"change": True, "keep": False, "stop": None}
    return answers[click.prompt("\nChange the topology, keep it or stop", type=click.Choice(list(answers)), err=True)]


@click.group("skills")
def skills_command() -> None:
    """Let your coding agent be the model, with no key."""


@skills_command.command("install")
@click.option(
    "--dir", "folder", type=options.PATH, default=".", metavar="DIR", help="The project. Default: this folder."
)
@click.option("--force", is_flag=True, help="Replace a copy that differs.")
@options.as_json
def install_command(folder: Path, force: bool, as_json: bool) -> None:
    """Write the Agent Skills to .agents/skills and .claude/skills."""
    say_written(counterpoint.install_skills(folder, force=force), as_json=as_json)
