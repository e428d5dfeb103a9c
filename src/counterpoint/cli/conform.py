"""`counterpoint conform`."""

from pathlib import Path
from typing import Any

import click

import counterpoint
from counterpoint.cli import options, reports
from counterpoint.cli.output import Exit, count, say_json


@click.command("conform")
@options.file
@click.argument("topology", type=options.PATH)
@options.as_json
@options.constants
@options.limits
def conform_command(file: Path, topology: Path, as_json: bool, constants: dict[str, Any], **flags: Any) -> Exit:
    """Check a protocol, and that it keeps every requirement of a topology.json."""
    wanted = counterpoint.load_topology(topology)
    result = counterpoint.conform(counterpoint.load(file, constants=constants), wanted, **flags)
    if as_json:
        say_json(result.to_json())
    else:
        _show(result, wanted, file, topology)
    return Exit.FAULT if result.objections else reports.EXITS[result.check.verdict]


def _show(result: "counterpoint.Conformance", wanted: "counterpoint.Topology", file: Path, topology: Path) -> None:
    if result.check.violation or not result.objections:
        reports.show_check(result.check)
    if result.verified:
        crashes = f"with up to {wanted.crashes} of the agents crashing" if wanted.crashes else "without crashes"
        reports.paragraph(f"It keeps every requirement of {topology}, {crashes}.")
    if result.objections:
        reports.headline(str(file), "departs", f"{count(len(result.objections), 'objection')} from {topology}")
        for objection in result.objections:
            reports.paragraph(objection, bullet="- ")
