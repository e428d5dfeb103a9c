"""The arguments and flags that several commands share, so that each means the same everywhere."""

import ast
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from counterpoint.errors import CounterpointError, Place

if TYPE_CHECKING:
    from counterpoint.checker import Limits

File = Annotated[Path, typer.Argument(help="A protocol.", metavar="FILE", readable=False)]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Replace a constant. Repeatable.")]
Crashes = Annotated[int, typer.Option(min=0, metavar="K", help="Up to K agents may stop for good.")]
Strict = Annotated[bool, typer.Option("--strict", help="Also report a run that can go on for ever.")]
NoTimeouts = Annotated[bool, typer.Option("--no-timeouts", help="Let no timeout above 0 fire.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Decides every random choice.")]


def _limit(text: str) -> Any:
    return typer.Option(metavar="N", help=text, rich_help_panel="Limits")


StatesMax = Annotated[int | None, _limit("The most states to store (default 50,000,000).")]
MemoryMbMax = Annotated[int | None, _limit("The most megabytes for the search (default 4,096).")]
SecondsMax = Annotated[float | None, _limit("The longest time to search (default 300).")]
QueueMax = Annotated[int | None, _limit("The longest queue (default: more than agents without loops can reach).")]


def limits(states: int | None, memory_mb: int | None, seconds: float | None, queue: int | None) -> "Limits":
    from counterpoint.checker import Limits

    given: dict[str, Any] = {
        "states_max": states,
        "memory_mb_max": memory_mb,
        "seconds_max": seconds,
        "queue_max": queue,
    }
    return Limits(**{name: value for name, value in given.items() if value is not None})


def constants(settings: list[str] | None) -> dict[str, Any]:
    """Read each `NAME=VALUE`. A value is a Python literal, or else a string."""
    found = {}
    for setting in settings or ():
        name, equals, text = setting.partition("=")
        if not equals:
            raise CounterpointError(f"--set {setting} has no value. Write it as NAME=VALUE, as in --set WRITERS=3.")
        try:
            found[name.strip()] = ast.literal_eval(text.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            found[name.strip()] = text
    return found


def protect(inputs: Iterable[Path], *outputs: Path | None) -> None:
    """Refuse to write a report over one of the files that it is about."""
    read = {path.resolve() for path in inputs}
    for output in outputs:
        if output and output.resolve() in read:
            raise CounterpointError(
                "This is also an input, and would be lost. Write to another file.", Place(str(output))
            )
