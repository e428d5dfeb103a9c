"""The arguments and flags that several commands share, so that each means the same everywhere."""

import ast
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from counterpoint.errors import CounterpointError, Place

Command = Callable[..., Any]

PATH = click.Path(path_type=Path, readable=False)  # Whoever opens it reports what is wrong with it.


def _constants(context: click.Context, parameter: click.Parameter, settings: tuple[str, ...]) -> dict[str, Any]:
    """Read each `NAME=VALUE`. A value is a Python literal, or else a string."""
    found = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals:
            raise CounterpointError(f"--set {setting} has no value. Write it as NAME=VALUE, as in --set WRITERS=3.")
        try:
            found[name.strip()] = ast.literal_eval(text.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            found[name.strip()] = text
    return found


file = click.argument("file", type=PATH)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
constants = click.option(
    "--set", "constants", multiple=True, metavar="NAME=VALUE", callback=_constants, help="Replace a constant."
)
crashes = click.option(
    "--crashes", type=click.IntRange(0), default=0, metavar="K", help="Up to K agents may stop for good."
)
strict = click.option("--strict", is_flag=True, help="Also report a run that can go on for ever.")
timeouts = click.option(
    "--no-timeouts", "timeouts", flag_value=False, default=True, help="Let no timeout above 0 fire."
)
seed = click.option("--seed", default=0, metavar="N", help="Decides every random choice.")

_LIMITS = {
    "states_max": (int, "The most states to store. Default: 50,000,000."),
    "memory_mb_max": (int, "The most megabytes for a search. Default: 4,096."),
    "seconds_max": (float, "The most seconds for a search. Default: 300."),
    "queue_max": (int, "The longest queue. Default: more than agents without loops can reach."),
}


def limits(command: Command) -> Command:
    """Add a flag for each limit of a search, and give the command one `limits`."""

    @wraps(command)
    def with_limits(**arguments: Any) -> Any:
        from counterpoint.checker import Limits

        given = {name: value for name in _LIMITS if (value := arguments.pop(name)) is not None}
        return command(limits=Limits(**given), **arguments)

    decorated: Command = with_limits
    for name, (kind, text) in reversed(_LIMITS.items()):
        decorated = click.option(f"--{name.replace('_', '-')}", type=kind, metavar="N", help=text)(decorated)
    return decorated


def protect(inputs: Iterable[Path], *outputs: Path | None) -> None:
    """Refuse to write a report over one of the files that it is about."""
    read = {path.resolve() for path in inputs}
    for output in outputs:
        if output and output.resolve() in read:
            message = "This is also an input, and would be lost. Write to another file."
            raise CounterpointError(message, Place(str(output)))
