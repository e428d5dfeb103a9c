"""The `counterpoint` command. Each command parses its arguments, calls the library and prints."""

import gc
import io
import os
import sys
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from counterpoint import __version__
from counterpoint.cli.output import Exit, report_error, say, warn
from counterpoint.errors import CounterpointError

# Each command, under its heading in the help, and the module that has a function of that name.
_COMMANDS = {
    "Check a protocol": {"demo": "demo", "check": "check", "repair": "repair"},
    "Run a team": {"run": "run"},
}


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"counterpoint {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find coordination bugs in rare interleavings, and prove them with a trace.

    Exit codes: 0 all is well, 1 a fault was found, 2 bad input, 3 no answer within the limits.
    """


def build_app(wanted: str | None = None) -> typer.Typer:
    """Build the command line. If `wanted` is a command, the others are left out, which starts faster."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_root)
    commands = [(panel, name, module) for panel, group in _COMMANDS.items() for name, module in group.items()]
    for panel, name, module in [command for command in commands if command[1] == wanted] or commands:
        app.command(name, rich_help_panel=panel)(getattr(import_module(f"{__name__}.{module}"), f"{name}_command"))
    return app


def main() -> NoReturn:
    gc.set_threshold(50_000)  # Compiling makes many objects and next to no cycles.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        build_app(sys.argv[1] if sys.argv[1:] else None)(prog_name="counterpoint")
    except CounterpointError as error:
        report_error(error, as_json="--json" in sys.argv)
        sys.exit(Exit.BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(Exit.INTERRUPTED)
    except MemoryError:
        warn("There is not enough memory. Try a smaller input, or free some.")
        sys.exit(Exit.INCONCLUSIVE)
    except Exception:
        # Python's own exit code, 1, would read as a verdict.
        sys.excepthook(*sys.exc_info())
        warn("This is a bug in Counterpoint. Please report it, with the input.")
        sys.exit(getattr(os, "EX_SOFTWARE", 70))
    sys.exit(Exit.OK)
