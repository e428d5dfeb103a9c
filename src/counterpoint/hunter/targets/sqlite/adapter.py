"""Sessions on a scratch file. SQLite locks a whole file, so tables in the user's own would get in everybody's way.

The scratch file is beside that one, since locking depends on the file system, and has the same kind of journal.
"""

import os
import shutil
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from counterpoint.errors import CounterpointError, Place
from counterpoint.hunter.adapter import AdapterError, Description
from counterpoint.hunter.packs.transactions.levels import Level
from counterpoint.hunter.packs.transactions.statements import CREATE, FILL
from counterpoint.hunter.targets.sql import SqlAdapter

_JOURNAL_MODES = ("delete", "wal", "truncate", "persist", "memory")
_REFUSALS = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_CONSTRAINT)


class Sqlite(SqlAdapter):
    product, levels, table = "SQLite", (Level.READ_UNCOMMITTED, Level.SERIALIZABLE), "t"

    def __init__(self, location: str) -> None:
        super().__init__(location)
        self._folder = Path(location).parent / f"counterpoint-scratch-{os.urandom(8).hex()}"
        self._sessions: list[sqlite3.Connection] = []

    def describe(self) -> Description:
        return self.description(Level.SERIALIZABLE, journal_mode=self._journal_modes())

    def _journal_modes(self) -> tuple[str, ...]:
        """From the file's header. To open it as a database could recover a journal, and so change it."""
        path = Path(self.location)
        try:
            if not path.exists() or (path.is_file() and not path.stat().st_size):
                return ("delete", "wal")
            header = b""
            if path.is_file():
                with path.open("rb") as file:
                    header = file.read(19)
        except OSError as error:
            raise self._error(f"It cannot be read: {error.strerror}.") from None
        if not header.startswith(b"SQLite format 3\0"):
            raise self._error("This is not a SQLite database.")
        return ("wal",) if header[18:] == b"\2" else ("delete",)

    def reset(self, nodes: int, knobs: Mapping[str, Any], identities: Sequence[int], verbose: bool) -> None:
        level, mode = self.level(knobs), knobs["journal_mode"]
        if mode not in _JOURNAL_MODES:
            raise CounterpointError(f"journal_mode cannot be {mode!r}. Use one of: {', '.join(_JOURNAL_MODES)}.")
        self.close()
        try:
            self._folder.mkdir()
            for number in range(nodes):
                self._sessions.append(session := self._connect(level, mode))
                if number == 0:
                    session.executescript(f"{CREATE}; {FILL}".format(table=self.table))
        except (OSError, sqlite3.Error) as error:
            said = error.strerror if isinstance(error, OSError) else error
            raise self._error(f"No scratch file can be made beside it: {said}.") from None

    def _connect(self, level: Level, mode: str) -> sqlite3.Connection:
        """With no timeout, a statement that would have to wait is refused at once. So no clock has a say."""
        is_dirty = level == Level.READ_UNCOMMITTED  # That exists only among sessions that share a cache.
        uri = f"{(self._folder / 'scratch.db').as_uri()}?cache={'shared' if is_dirty else 'private'}"
        session = sqlite3.connect(uri, uri=True, timeout=0, isolation_level=None)
        session.executescript(
            f"PRAGMA synchronous = OFF; PRAGMA journal_mode = {mode}; PRAGMA read_uncommitted = {is_dirty:d}"
        )
        return session

    def act(self, node: int, name: str, args: Mapping[str, Any]) -> None:
        session = self._sessions[node]
        try:
            self.succeed(name, args["op"], session.execute(self.statement(name, args)).fetchall())
        except sqlite3.Error as error:
            if error.sqlite_errorcode & 0xFF not in _REFUSALS:
                raise AdapterError(f"SQLite failed, which is no finding: {error}.", Place(self.location)) from None
            session.rollback()
            self.result(args["op"], "failed", str(error))

    def close(self) -> None:
        while self._sessions:
            self._sessions.pop().close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _error(self, problem: str) -> CounterpointError:
        return CounterpointError(f"{problem} Check the path.", Place(self.location))
