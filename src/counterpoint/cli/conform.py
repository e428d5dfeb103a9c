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
    result = counterpoint.conform(counterpoint.load(file, constants=constants), topology, **flags)
    if as_json:
        say_json(result.to_json())
    elif result.check.violation or not result.objections:
        reports.show_check(result.check)
    if result.objections and not as_json:
        reports.headline(str(file), "departs", f"{count(len(result.objections), 'objection')} from {topology}")
        for objection in result.objections:
            reports.paragraph(objection, bullet="- ")
    return Exit.FAULT if result.objections else reports.EXITS[result.check.verdict]
