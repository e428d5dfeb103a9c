"""The one way to report bad input: where, what, and what to do."""

from collections.abc import Iterable
from typing import NamedTuple


class Place(NamedTuple):
    """A position in a file. Lines and columns count from 1, and 0 stands for "not known"."""

    path: str
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return ":".join([self.path, *(str(part) for part in (self.line, self.column) if part)])


class CounterpointError(Exception):
    """Something that the user can put right. The command prints it and exits with 2."""

    def __init__(self, message: str, place: Place | None = None) -> None:
        super().__init__(message, place)
        self.message = message
        self.place = place

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class ProtocolError(CounterpointError):
    """The text is not a protocol."""


def suggestion(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """Return a sentence that offers the known name nearest to a misspelt one."""
    from difflib import get_close_matches

    near = get_close_matches(name[:100], sorted(known), n=1)
    return f"Did you mean {near[0]!r}?" if near else otherwise
