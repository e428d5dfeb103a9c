"""The commands for an agent in a shell: step and guard."""

import json
import sys
from pathlib import Path
from typing import Any

import click

import counterpoint
from counterpoint.cli import options
from counterpoint.cli.output import Exit, say, say_json, warn
from counterpoint.errors import CounterpointError
from counterpoint.files import decode
from counterpoint.runtime.calls import FORMS
from counterpoint.runtime.entries import PAYLOAD_BYTES_MAX
from counterpoint.runtime.replies import Reply
from counterpoint.trace.terminal import paint, printable

_EXITS = {"ok": Exit.OK, "refused": Exit.FAULT, "pending": Exit.INCONCLUSIVE}
_HOOK_BYTES_MAX = 50_000_000


@click.command("step", epilog="\b\nVerbs:\n" + "\n".join(f"  {form}" for form, _, _ in FORMS.values()))
@options.run
@click.argument("agent")
@click.argument("verb")
@click.argument("arguments", nargs=-1, metavar="[ARG]...")
@options.db
@options.wait(default=0)
@options.as_json
@click.option(
    "--payload", "--result", metavar="TEXT", help="Travels with a message, or is left by work. - reads stdin."
)
@click.option("--failed", is_flag=True, help="The work did not succeed.")
@click.option("--key", metavar="TEXT", help="A repeat of the call with the same key takes no second step.")
@click.option("--next", "then_next", is_flag=True, help="Then go on as `next` would.")
def step_command(
    run_id: str, agent: str, verb: str, arguments: tuple[str, ...], db: str | None, as_json: bool, **flags: Any
) -> Exit:
    """Take a step as an agent. Exits with 0 if taken, 1 if refused, 3 if still waiting."""
    if flags["payload"] == "-":
        data = sys.stdin.buffer.read(PAYLOAD_BYTES_MAX + 1)
        flags["payload"] = decode(data, "standard input", bytes_max=PAYLOAD_BYTES_MAX).text
    with counterpoint.open_run(run_id, db=db) as run:
        reply = run.agent(agent).step(verb.replace("-", "_"), *arguments, **flags)
    say_json(reply.to_json()) if as_json else _show(reply)
    return _EXITS[reply.status]


def _show(reply: Reply) -> None:
    for action in reply.taken:
        say(f"{paint('taken:', 'green')} {printable(str(action))}")
    for mail in reply.messages:
        payload = "" if mail.payload is None else f" {json.dumps(mail.payload, ensure_ascii=False)}"
        say(f"message: {printable(f'{mail.label} from {mail.sender}{payload}')}")
    for name, result in (reply.next.inputs or {}).items():
        say(f"result: {printable(f'{name} {json.dumps(result, ensure_ascii=False)}')}")
    if reply.message:
        say(f"{paint('refused:' if reply.status == 'refused' else 'note:', 'red')} {printable(reply.message)}")
    say(f"{paint('pending:', 'yellow') if reply.status == 'pending' else 'next:'} {printable(reply.next.text)}")


@click.command("guard")
@options.run
@click.argument("agent")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@options.db
@options.workdir
@options.as_json
@click.option(
    "--hook", is_flag=True, help="Read a host's tool call on stdin, and refuse with exit code 2, as hooks must."
)
def guard_command(
    run_id: str, agent: str, paths: tuple[str, ...], db: str | None, workdir: Path | None, as_json: bool, hook: bool
) -> Exit:
    """Say whether an agent may write these files now. Exits with 1 if not."""
    if not (paths := _paths_in_tool_call() if hook else paths):
        raise CounterpointError("No file is named. Give a path, or pass a tool call with `file_path` to --hook.")
    paths = paths if workdir else tuple(str(Path.cwd() / path) for path in paths)
    with counterpoint.open_run(run_id, db=db) as run:
        objections = [each for path in paths if (each := run.objection_to_write(agent, path, workdir=workdir))]
    if as_json:
        say_json({"status": "refused" if objections else "ok", "message": " ".join(objections) or None})
    for objection in objections:
        warn(objection)
    return Exit.OK if not objections else Exit.BAD_INPUT if hook else Exit.FAULT


def _paths_in_tool_call() -> tuple[str, ...]:
    text = decode(sys.stdin.buffer.read(_HOOK_BYTES_MAX + 1), "standard input", bytes_max=_HOOK_BYTES_MAX).text
    try:
        call = json.loads(text)
        given = call.get("tool_input", call)
        return tuple(
            str(Path(call.get("cwd", ""), given[key])) for key in ("file_path", "notebook_path", "path") if key in given
        )
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise CounterpointError('--hook expects JSON such as {"tool_input": {"file_path": "a.md"}} on stdin.') from None
