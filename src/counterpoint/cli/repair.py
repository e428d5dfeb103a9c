"""`counterpoint repair`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from counterpoint.cli import options, reports
from counterpoint.cli.output import count, progress_line, say, say_json
from counterpoint.errors import CounterpointError, Place
from counterpoint.files import read_text, write_atomically

if TYPE_CHECKING:
    from counterpoint.repairer import RepairResult


def repair_command(
    file: options.File,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the repaired protocol here.")] = None,
    write: Annotated[bool, typer.Option("--write", help="Change the file itself.")] = False,
    as_json: options.Json = False,
    settings: options.Set = None,
    crashes: options.Crashes = 0,
    strict: options.Strict = False,
    no_timeouts: options.NoTimeouts = False,
    edits_max: Annotated[int, typer.Option(min=1, metavar="N", help="The most edits to chain.")] = 8,
    budget: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="How long to look for edits.")] = 60,
    states_max: options.StatesMax = None,
    memory_mb_max: options.MemoryMbMax = None,
    seconds_max: options.SecondsMax = None,
    queue_max: options.QueueMax = None,
) -> None:
    """Mend a protocol from its counterexamples. Prints a diff, and changes no file unless you ask."""
    from counterpoint import loads, repair
    from counterpoint.protocol.limits import FILE_BYTES_MAX

    if out and write:
        raise CounterpointError("--out and --write both say where the repair goes. Give one of them.")
    original = read_text(file, bytes_max=FILE_BYTES_MAX)
    with progress_line() as show:
        result = repair(
            loads(original.text, path=str(file), constants=options.constants(settings)),
            crashes=crashes,
            strict=strict,
            timeouts=not no_timeouts,
            limits=options.limits(states_max, memory_mb_max, seconds_max, queue_max),
            edits_max=edits_max,
            budget=budget,
            progress=lambda tried: show(f"{count(tried, 'edit')} tried"),
        )
    target = (out or (file if write and result.edits else None)) if result.after.verified else None
    if target and write and read_text(file, bytes_max=FILE_BYTES_MAX) != original:
        raise CounterpointError(
            "The file changed during the repair, so it was left alone. Run again.", Place(str(file))
        )
    if target:
        write_atomically(target, original.encode(result.text))
    say_json({**result.to_json(), "written": target and str(target)}) if as_json else _show(result, target)
    raise typer.Exit(reports.EXITS[result.after.verdict])


def _show(result: "RepairResult", target: Path | None) -> None:
    if not result.edits:
        reports.show_check(result.before)
        reports.paragraph(result.reason or "There is nothing to repair.")
    else:
        reports.headline(
            result.before.path, "violated", f"mended by {count(len(result.edits), 'edit')}", result.before.kind
        )
        reports.show_edits(result)
        say()
        reports.headline("after the repair", "verified", count(result.after.states, "state"))
    if target:
        reports.paragraph(f"Written to {target}.")
    elif result.edits:
        reports.paragraph("No file was changed. To keep the repair, add --write or --out FILE.")
