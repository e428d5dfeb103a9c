"""`counterpoint hunt --model`."""

import os
import shlex
import textwrap
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from counterpoint.cli import options
from counterpoint.cli.findings import exit_for, show_hunt
from counterpoint.cli.output import Exit, count, say, say_json, status_line, width
from counterpoint.errors import CounterpointError
from counterpoint.trace.terminal import paint, printable

if TYPE_CHECKING:
    from counterpoint.hunter.agents.results import ModelHuntResult

_FLAGS: dict[str, tuple[str, dict[str, Any], str]] = {
    "hypotheses": ("--hypothesis", {"multiple": True, "metavar": "TEXT"}, "An idea of your own, to be tried first."),
    "focus": ("--focus", {"multiple": True, "metavar": "PATH"}, "Keep the agents' ideas to this file or folder."),
    "since": ("--since", {"metavar": "REV"}, "Keep them to what has changed since this commit or branch."),
    "hypotheses_max": ("--hypotheses-max", {"default": 20, "metavar": "N"}, "How many ideas to try. Default: 20."),
    "rounds_max": ("--rounds-max", {"default": 5, "metavar": "N"}, "An agent's tries at one idea. Default: 5."),
    "resume": ("--resume", {"is_flag": True}, "Go on with the agents' last hunt of this target."),
    "memory": ("--memory", {"type": options.PATH, "metavar": "FILE"}, "The agents' memory. Default: OUT/memory.db."),
    "source": ("--source", {"type": options.PATH, "metavar": "DIR"}, "The code that they read. Default: the target's."),
    "pack": ("--pack", {"metavar": "NAME"}, "For a repository. Default: the one that the model chooses."),
    "package": ("--package", {"metavar": "NAME"}, "For a repository: the one package to build and test."),
    "python": ("--python", {"type": options.PATH, "metavar": "FILE"}, "A Python with the repository's dependencies."),
    "test_seconds_max": (
        "--seconds-max",
        {"type": click.FloatRange(0, 86_400, min_open=True), "default": 60, "metavar": "N"},
        "For one run of a native test. Default: 60.",
    ),
    "sandbox": ("--no-sandbox", {"flag_value": False, "default": True}, "Run the model's tests with all your rights."),
}
_ACCESS = {name: f"--{name.replace('_', '-')}" for name in ("base_url", "tokens_max", "requests_max", "cost_max")}


def flags(command: options.Command) -> options.Command:
    for name, (flag, settings, text) in reversed(_FLAGS.items()):
        command = click.option(flag, name, help=text, **settings)(command)
    return command


def without_model(given: dict[str, Any]) -> dict[str, Any]:
    """The flags that remain. One that only agents use is refused, so that nobody thinks that they were at work."""
    context = click.get_current_context()
    for name, flag in ({name: flag for name, (flag, _, _) in _FLAGS.items()} | _ACCESS).items():
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise CounterpointError(f"{flag} is for a hunt by agents. Add --model PROVIDER:NAME, or leave it out.")
    return {name: value for name, value in given.items() if name not in _FLAGS}


def hunt(target: str, *, as_json: bool, out: Path | None, **arguments: Any) -> Exit:
    from counterpoint.hunter.agents.hunting import hunt_with_model

    out = out or _default_folder(target)
    so_far = [""]
    with status_line() as show:

        def progress(result: "ModelHuntResult") -> None:
            so_far[0] = f"{_progress_text(result)}. "
            show(so_far[0])

        result = hunt_with_model(
            target, out=out, progress=progress, status=lambda doing: show(so_far[0] + doing), **arguments
        )
    say_json(result.to_json()) if as_json else _show(result, out)
    return exit_for(result)


def _default_folder(target: str) -> Path:
    """Beside the repository if it would otherwise be inside, since a hunt never changes that."""
    from counterpoint.hunter.findings.reports import default_folder

    folder, top = default_folder(target), Path(os.path.realpath(target))
    return top.parent / folder if Path.cwd().is_relative_to(top) else folder


def _progress_text(result: "ModelHuntResult") -> str:
    counts = f"{count(len(result.attempts), 'idea')}, {count(len(result.findings), 'finding')}"
    return f"{counts}, {result.usage}"


def _show(result: "ModelHuntResult", out: Path) -> None:
    show_hunt(result, out)
    for sentence in result.untestable:
        say(printable(f"\n{sentence}"))
    for lead in result.leads:
        say(f"\n{paint('lead:', 'yellow')} {printable(f'{lead.summary} ({lead.reason})')}")
        again = ["counterpoint", "confirm", result.target, "--test", str(lead.file), "--as", lead.recipe.path]
        say(
            printable(f"  It has no fix that holds, so it may be wrong. To try one:\n  {shlex.join(again)} --fix PATCH")
        )
    tally = Counter(attempt.status for attempt in result.attempts)
    say(f"\n{paint('Ideas:', 'bold')} {', '.join(f'{number} {status}' for status, number in tally.items()) or 'none'}")
    for attempt in result.attempts[-20:]:
        name = attempt.hypothesis.name if attempt.hypothesis else attempt.assignment.topic
        line = textwrap.shorten(f"{name}: {attempt.note or 'Not finished.'}", width() - 15, placeholder="...")
        say(f"  {attempt.status:12} {printable(line)}")
    say(f"\n{paint('Spent:', 'bold')} {result.usage}")
    spent = {**result.usage_by_agent, **{f"for {name}": usage for name, usage in result.usage_by_finding.items()}}
    for name, usage in spent.items():
        say(printable(f"  {name:{max(map(len, spent))}}  {usage}"))
    reason = "" if any(gap.endswith(result.reason) for gap in result.gaps) else f"{result.reason} "
    say(printable(f"\n{reason}With --resume it goes on from here."))
