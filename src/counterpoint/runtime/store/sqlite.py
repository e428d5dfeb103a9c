"""SQLite, for the agents of one host."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from counterpoint.errors import Place
from counterpoint.runtime.store.database import StoreError

_BUSY_SECONDS_MAX = 30
_ADVICE = {
    "SQLITE_FULL": "The disk is full. Free some space and try again: the run is intact.",
    "SQLITE_IOERR": "The disk failed or is full. Check it and try again: the run is intact.",
    "SQLITE_BUSY": f"Another program has locked the database for {_BUSY_SECONDS_MAX} seconds. Close it and try again.",
    "SQLITE_NOTADB": "This is not a database, or it is damaged. Check the path, or restore a copy.",
    "SQLITE_CORRUPT": "The database is damaged. Restore a copy, or try `sqlite3 FILE .recover`.",
}


class Sqlite:
    def __init__(self, path: Path, *, create: bool) -> None:
        self.name, self.address = str(path), str(path.absolute())
        with self._errors():
            if not path.exists():
                if not create:
                    raise StoreError(
                        "There is no database here. Name yours with --db, or start a run.", Place(self.name)
                    )
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(mode=0o600)  # It holds the agents' mail, and the secret behind their tokens.
            self._connection = sqlite3.connect(
                path, timeout=_BUSY_SECONDS_MAX, isolation_level=None, check_same_thread=False
            )
            # The rollback journal, since SQLite before 3.51.3 has a race in its write-ahead log with several writers.
            self._connection.executescript(
                "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; PRAGMA fullfsync = 1"
            )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            advice = _ADVICE.get(code, f"The database cannot be used: {error}. Check the path and its permissions.")
            raise StoreError(advice, Place(self.name)) from None

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        with self._errors():
            return self._connection.execute(sql, parameters).fetchall()

    def has_table(self, name: str) -> bool:
        return bool(self.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]))

    def create(self, statements: Sequence[str]) -> None:
        with self._errors(), self._connection:
            for sql in ("BEGIN IMMEDIATE", *statements):
                self._connection.execute(sql)

    def now(self) -> float:
        return time.time()

    def up_since(self) -> float:
        return 0

    def close(self) -> None:
        self._connection.close()
