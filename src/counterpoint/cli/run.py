"""`counterpoint run`."""

from pathlib import Path
from typing import Any

import click

import counterpoint
from counterpoint.cli import options, reports
from counterpoint.cli.output import Exit, say_json
from counterpoint.errors import CounterpointError


@click.command("run")
@options.file
@click.option("--simulate", is_flag=True, help="Let seeded stand-ins play every role.")
@options.seed
@options.as_json
@options.constants
@options.crashes
@options.timeouts
@click.option(
    "--steps-max", type=click.IntRange(1), default=100_000, metavar="N", help="Stop a simulation after N steps."
)
def run_command(file: Path, simulate: bool, as_json: bool, constants: dict[str, Any], **flags: Any) -> Exit:
    """Run a protocol under the monitor."""
    if not simulate:
        raise CounterpointError("Nobody would play the agents. Add --simulate for seeded stand-ins.")
    run = counterpoint.simulate(counterpoint.load(file, constants=constants), **flags)
    say_json({"file": str(file), **run.to_json()}) if as_json else reports.show_simulation(str(file), run)
    return reports.EXITS[run.status]
