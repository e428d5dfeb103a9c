"""A node's log, as far as its adapter has shown it."""

from typing import Any

Entry = tuple[int, int | str]
"""A term and a command."""


def is_change(command: int | str) -> bool:
    """Of members."""
    return isinstance(command, str) and command.startswith("members")


class Log:
    """The entries from `first` on. Those before were compacted, which is not the same as lost."""

    __slots__ = ("entries", "first", "fresh", "has_lost", "last_term")

    def __init__(self) -> None:
        self.first, self.entries = 1, list[Entry]()
        self.fresh = 1
        """The first index that the last update wrote."""
        self.last_term = 0
        """That of its last entry, even if that has been compacted."""
        self.has_lost = False
        """Whether that update may have taken entries from its end: by replacing them, or as the first after a boot."""

    @property
    def last(self) -> int:
        return self.first + len(self.entries) - 1

    def at(self, index: int) -> Entry | None:
        return self.entries[index - self.first] if 0 <= index - self.first < len(self.entries) else None

    def update(self, first: int, start: int, entries: list[Any]) -> None:
        kept = self.entries[max(first - self.first, 0) : max(start - self.first, 0)]
        if len(kept) != start - first or (kept and first < self.first):
            raise ValueError(f"a log that held {self.first}..{self.last} cannot keep {first}..{start - 1}")
        self.has_lost = start <= self.last or not self.entries
        self.first, self.fresh = first, start
        self.entries = kept + [(term, command) for term, command in entries]
        if self.entries:
            self.last_term = self.entries[-1][0]
