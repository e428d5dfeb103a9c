"""`counterpoint run`."""

from typing import Annotated

import typer

from counterpoint.cli import options, reports
from counterpoint.cli.output import say_json
from counterpoint.errors import CounterpointError


def run_command(
    file: options.File,
    simulate: Annotated[bool, typer.Option("--simulate", help="Let seeded stand-ins play every role.")] = False,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    settings: options.Set = None,
    crashes: options.Crashes = 0,
    no_timeouts: options.NoTimeouts = False,
    steps_max: Annotated[int, typer.Option(min=1, metavar="N", help="Stop a simulation after N steps.")] = 100_000,
) -> None:
    """Run a protocol under the monitor."""
    import counterpoint

    if not simulate:
        raise CounterpointError("Nobody would play the agents. Add --simulate for seeded stand-ins.")
    protocol = counterpoint.load(file, constants=options.constants(settings))
    run = counterpoint.simulate(protocol, seed=seed, crashes=crashes, timeouts=not no_timeouts, steps_max=steps_max)
    say_json({"file": str(file), **run.to_json()}) if as_json else reports.show_simulation(str(file), run)
    raise typer.Exit(reports.EXITS[run.status])
