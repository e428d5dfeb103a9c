"""`counterpoint doctor`."""

import click

from counterpoint.cli import options
from counterpoint.cli.output import say, say_json
from counterpoint.trace.terminal import paint, printable


@click.command("doctor")
@options.as_json
def doctor_command(as_json: bool) -> None:
    """Show which optional tools are there, and how to get the rest."""
    from counterpoint.doctor import examine

    parts = examine()
    if as_json:
        say_json({"parts": [{**part._asdict(), "remedy": None if part.found else part.remedy} for part in parts]})
        return
    say("Checking, repair, the monitor and the simulator need none of these.\n")
    for part in parts:
        mark = paint("found  ", "green") if part.found else paint("missing", "yellow")
        say(f"{mark} {part.name:<14} for {part.purpose}\n{'':23}{printable(part.found or part.remedy)}")
