"""`counterpoint check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from counterpoint import __version__
from counterpoint.cli import options, reports
from counterpoint.cli.output import Exit, progress_line, report_error, say_json, worst
from counterpoint.errors import CounterpointError, Place
from counterpoint.files import write_atomically

if TYPE_CHECKING:
    from counterpoint.checker import CheckResult
    from counterpoint.protocol import Protocol


def check_command(
    files: Annotated[list[Path], typer.Argument(help="Protocols.", metavar="FILE...", readable=False)],
    as_json: options.Json = False,
    settings: options.Set = None,
    crashes: options.Crashes = 0,
    strict: options.Strict = False,
    no_timeouts: options.NoTimeouts = False,
    no_reduce: Annotated[bool, typer.Option("--no-reduce", help="Visit every state. Slower, same verdict.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page to step through the trace.")] = None,
    sarif: Annotated[Path | None, typer.Option(metavar="FILE", help="Write SARIF, for code scanning.")] = None,
    jobs: Annotated[int | None, typer.Option(metavar="N", help="Threads. No result depends on it.")] = None,
    states_max: options.StatesMax = None,
    memory_mb_max: options.MemoryMbMax = None,
    seconds_max: options.SecondsMax = None,
    queue_max: options.QueueMax = None,
) -> None:
    """Search every schedule of a protocol for deadlocks and broken requirements."""
    if html and len(files) > 1:
        raise CounterpointError("--html writes the page of one protocol. Check one file at a time, or use --sarif.")
    options.protect(files, html, sarif)
    constants, limits = options.constants(settings), options.limits(states_max, memory_mb_max, seconds_max, queue_max)
    outcomes: list[CheckResult | CounterpointError] = []
    for file in files:
        try:
            with progress_line() as show:
                from counterpoint import check, load

                protocol = load(file, constants=constants)
                result = check(
                    protocol,
                    crashes=crashes,
                    strict=strict,
                    timeouts=not no_timeouts,
                    reduce=not no_reduce,
                    limits=limits,
                    jobs=jobs,
                    progress=lambda progress, show=show: show(reports.progress_text(progress)),  # type: ignore[misc]
                )
            if html:
                _write_page(html, protocol, result)
        except CounterpointError as error:
            report_error(error, as_json=as_json)
            outcomes.append(error)
            continue
        say_json(result.to_json()) if as_json else reports.show_check(result)
        outcomes.append(result)
    if sarif:
        _write_sarif(sarif, files, outcomes)
    codes = [
        Exit.BAD_INPUT if isinstance(each, CounterpointError) else reports.EXITS[each.verdict] for each in outcomes
    ]
    raise typer.Exit(worst(codes))


def _write_page(path: Path, protocol: "Protocol", result: "CheckResult") -> None:
    from counterpoint.trace import Listing, Trace
    from counterpoint.trace.html import page_data, render_page

    if violation := result.violation:
        data = page_data(violation.trace, title=result.path, status=violation.kind, tone="bad", summary=violation.cause)
    else:
        trace = Trace(agents=(), events=(), source=Listing(result.path, protocol.source.text))
        summary = result.reason or f"The search was complete, after {result.states:,} states, and found no violation."
        tone = "good" if result.verified else "neutral"
        data = page_data(trace, title=result.path, status=result.verdict, tone=tone, summary=summary)  # type: ignore[arg-type]
    write_atomically(path, render_page(data))


def _write_sarif(path: Path, files: list[Path], outcomes: "list[CheckResult | CounterpointError]") -> None:
    import json

    from counterpoint.trace.sarif import Alert, sarif

    alerts = []
    for file, outcome in zip(files, outcomes, strict=True):
        place = Place(str(file))
        if isinstance(outcome, CounterpointError):
            alerts.append(Alert("bad-input", outcome.message, outcome.place or place))
        elif outcome.violation:
            alerts.append(Alert.of(outcome.violation, outcome.path))
        elif outcome.reason:
            alerts.append(Alert("inconclusive", outcome.reason, place, "warning"))
        else:
            alerts += [Alert("unreached", f"No run reaches {name}.", place, "warning") for name in outcome.unreached]
    write_atomically(path, json.dumps(sarif(alerts, version=__version__), indent=2) + "\n")
