"""The little that a store needs from a database."""

from collections.abc import Sequence
from typing import Any, Protocol

from counterpoint.errors import CounterpointError


class StoreError(CounterpointError):
    """The database cannot be used, for now or for good. No step was acknowledged that is not in it."""


class Database(Protocol):
    name: str
    """Its path or URL, without any password."""
    address: str
    """What another process would open."""

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """Run one statement, with `?` for each parameter, as a transaction that is durable when this returns.

        A statement may be run twice if a connection is lost, so each must be safe to repeat.
        """

    def has_table(self, name: str) -> bool: ...

    def create(self, statements: Sequence[str]) -> None:
        """Run these in one transaction, which excludes others that do the same."""

    def now(self) -> float:
        """Seconds since the epoch, by the one clock that all who use this database share."""

    def up_since(self) -> float:
        """When its last outage ended, as far as is known."""

    def close(self) -> None: ...
