"""`counterpoint hunt`, `adapter` and `packs`."""

import json
import os
import shlex
import signal
import textwrap
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from counterpoint.cli import agents, options
from counterpoint.cli.findings import exit_for, show_baseline, show_hunt
from counterpoint.cli.output import Exit, count, progress_line, say, say_json, width
from counterpoint.errors import CounterpointError
from counterpoint.trace.terminal import paint, printable

if TYPE_CHECKING:
    from counterpoint.hunter.findings.results import HuntResult

_knobs = options.settings("knobs", "Give a knob of the target, or `nodes`, one value.")


@click.command("hunt")
@click.argument("target")
@options.as_json
@options.seed
@_knobs
@click.option("--isolation", metavar="LEVEL", help="For a database: short for --set isolation=LEVEL.")
@click.option("--expect", metavar="LEVEL", help="The level to judge it by: short for --set expect=LEVEL.")
@click.option("--runs-max", type=int, metavar="N", help="Stop after so many runs. Then a seed decides all findings.")
@click.option("--scenario", "scenarios", multiple=True, type=options.PATH, metavar="FILE", help="Search around this.")
@click.option("--no-patterns", is_flag=True, help="Free search alone, without the pack's scenarios.")
@click.option("--jobs", type=int, metavar="N", help="Worker processes. Default: one for each core.")
@click.option("--cluster", metavar="ADDRESS", help="Run the workers on this Dask scheduler's cluster.")
@click.option("--out", type=options.PATH, metavar="DIR", help="Default: counterpoint-findings/TARGET.")
@click.option("--baseline", type=options.PATH, metavar="FILE", help="Known findings: fail only on others.")
@click.option("--update-baseline", is_flag=True, help="Add the new findings to it, and drop those that are gone.")
@click.option("--corpus", type=options.PATH, metavar="DIR", help="Carry the search's progress from hunt to hunt.")
@click.option("--self-test", is_flag=True, help="Check the adapter instead.")
@options.model
@agents.flags
def hunt_command(
    target: str,
    as_json: bool,
    knobs: dict[str, Any],
    scenarios: tuple[Path, ...],
    no_patterns: bool,
    out: Path | None,
    self_test: bool,
    access: dict[str, Any],
    **flags: Any,
) -> Exit:
    """Search an implementation for bugs, in a deterministic simulator.

    TARGET is a shipped target with a release or the path of a checkout, as in pysyncobj@0.3.11, or the path of your
    own adapter's file or folder. `counterpoint packs` lists what is shipped. The default --budget is 60 seconds.

    With --model, three agents steer the search, and --runs-max is for each of their scenarios. TARGET can then also
    be the folder of a Go, Rust or Python repository, for which they write tests.
    """
    from counterpoint.hunter.adapter.project import is_project
    from counterpoint.hunter.findings.reports import default_folder
    from counterpoint.hunter.search.hunting import hunt

    for stop in (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)):
        if signal.getsignal(stop) is not signal.SIG_IGN:  # A cancelled job or a closed terminal, except under nohup.
            signal.signal(stop, signal.default_int_handler)
    for name in ("isolation", "expect"):
        if (level := flags.pop(name)) is not None and knobs.setdefault(name, level) != level:
            raise CounterpointError(f"--{name} {level} contradicts --set {name}={knobs[name]}. Give one of them.")
    is_repository = os.path.isdir(target) and not is_project(target)  # noqa: PTH112 (It never raises.)
    baseline, update_baseline, corpus = (flags.pop(name) for name in ("baseline", "update_baseline", "corpus"))
    has_agents = access["model"] or (is_repository and os.environ.get("COUNTERPOINT_MODEL"))
    if (baseline or update_baseline or corpus) and (has_agents or self_test):
        flag = "--corpus" if corpus else "--baseline"
        raise CounterpointError(f"{flag} is for a hunt in the simulator, without --model or --self-test.")
    if has_agents:
        if self_test or scenarios:
            raise CounterpointError("--self-test and --scenario need no model. Name an adapter, without --model.")
        return agents.hunt(target, as_json=as_json, out=out, knobs=knobs, patterns=not no_patterns, **access, **flags)
    flags, budget = agents.without_model(flags), click.get_current_context().params["budget"]
    if self_test:
        return _self_test(target, knobs, as_json)
    out = out or default_folder(target)
    is_recorded = baseline is not None and (update_baseline or not os.path.lexists(baseline))
    flags |= {"baseline": baseline, "update_baseline": update_baseline, "corpus": corpus}
    chosen = scenarios or (() if no_patterns else None)
    with progress_line(partial(_progress_text, [])) as progress:
        progress(None)
        result = hunt(target, budget=budget, scenarios=chosen, knobs=knobs, out=out, progress=progress, **flags)
    say_json(result.to_json()) if as_json else show_hunt(result, out, show_phases=bool(scenarios))
    if baseline and not as_json:
        show_baseline(result, baseline, out, is_recorded=is_recorded)
    return exit_for(result)


def _progress_text(shown: "list[HuntResult]", result: "HuntResult | None") -> str:
    """The rate is taken since the first result that was `shown`, because the time before that includes the build."""
    if result is None:
        return "Building and starting the adapter"
    [first] = shown[:] = shown or [result]
    parts = [count(result.runs, "run"), count(result.steps, "step")]
    if result.seconds > first.seconds:
        parts.append(f"{(result.steps - first.steps) / (result.seconds - first.seconds):,.0f} a second")
    return f"{result.seconds:.0f} s: {', '.join(parts)}, {count(len(result.findings), 'finding')}"


def _self_test(target: str, knobs: dict[str, Any], as_json: bool) -> Exit:
    from counterpoint.hunter.search.selftest import self_test

    result = self_test(target, knobs=knobs)
    if as_json:
        say_json(result.to_json())
    else:
        say(paint(result.target, "bold"))
        for check in result.checks:
            say(f"  {paint('✗', 'red') if check.problem else paint('✓', 'green')} {check.name}")
            if check.problem:
                say(textwrap.fill(printable(check.problem), width(), initial_indent="    ", subsequent_indent="    "))
        say(textwrap.fill(f"A hunt checks {', '.join(result.checked)}.", width()))
        for name, fields in result.unchecked.items():
            say(f"To have {name} checked, observe {', '.join(fields)}.")
    return Exit.OK if result.passed else Exit.FAULT


@click.group("adapter")
def adapter_command() -> None:
    """Start an adapter, which connects a library of your own to the simulator."""


@adapter_command.command("new")
@click.argument("folder", metavar="DIR", type=options.PATH)
@click.option("--language", required=True, type=click.Choice(["go", "rust", "python"]), help="That of the library.")
def _new_adapter_command(folder: Path, language: str) -> Exit:
    """Write an adapter for a toy library into DIR. It passes the self-test: replace the toy by your library."""
    from counterpoint.hunter.adapter.project import new_adapter

    for path in new_adapter(folder, language=language):
        say(printable(f"Wrote {path}"))
    say(printable(f"\nTry it:\n  {shlex.join(['counterpoint', 'hunt', str(folder), '--self-test'])}"))
    return Exit.OK


@click.command("packs")
@click.argument("name", required=False)
@click.option("--pattern", metavar="NAME", help="Print one of the pack's patterns, as a scenario to start from.")
@click.option("--schema", is_flag=True, help="Print the JSON Schema of a scenario.")
def packs_command(name: str | None, pattern: str | None, schema: bool) -> Exit:
    """List the targets and packs, or show a pack's invariants, faults and patterns."""
    from counterpoint.hunter import catalogue
    from counterpoint.hunter.packs import load_pack
    from counterpoint.hunter.scenarios.format import scenario_schema

    if schema:
        say(json.dumps(scenario_schema(), indent=2))
    elif name:
        pack = load_pack(name)
        say(printable(catalogue.pattern_named(pack, pattern).stored() if pattern else catalogue.describe_pack(pack)))
    elif pattern:
        raise CounterpointError("--pattern needs a pack, as in `counterpoint packs raft --pattern NAME`.")
    else:
        say(printable(catalogue.overview()))
    return Exit.OK
