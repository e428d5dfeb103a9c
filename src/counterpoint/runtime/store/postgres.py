"""PostgreSQL, for agents on several hosts."""

import re
import time
from collections.abc import Sequence
from typing import Any

import psycopg

from counterpoint.errors import Place
from counterpoint.runtime.store.database import StoreError

_PAUSES = (0.1, 0.2, 0.5, 1, 2, 4)
_CREATION_LOCK = 0x636F756E746572


class Postgres:
    def __init__(self, url: str) -> None:
        self.address = url
        self.name = re.sub(r"(://[^:/@]*):.*@", r"\1@", url).partition("?")[0]
        try:
            self._connect()
        except psycopg.Error as error:
            raise self._error(error) from None

    def _connect(self) -> None:
        self._connection = psycopg.connect(self.address, autocommit=True, connect_timeout=10)
        self._connection.execute("SET statement_timeout = '30s'")
        # A step is acknowledged only once it is on disk, whatever the server's default.
        self._connection.execute(
            "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
        )
        query = "SELECT extract(epoch FROM clock_timestamp()), extract(epoch FROM pg_postmaster_start_time())"
        ((now, started),) = self._connection.execute(query).fetchall()
        self._offset, self._up_since = float(now) - time.time(), float(started)

    def _error(self, error: psycopg.Error) -> StoreError:
        said = " ".join(str(error).replace(self.address, self.name).split())
        if isinstance(error, psycopg.ProgrammingError) and not error.sqlstate:
            said = "the URL is malformed"  # Its own message may quote the password.
        return StoreError(
            f"PostgreSQL cannot be used: {said}. Check the server and the URL, and try again.", Place(self.name)
        )

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        pauses = iter(_PAUSES)
        while True:
            try:
                if self._connection.closed:
                    self._connect()
                    self._up_since = self.now()
                cursor = self._connection.execute(sql.replace("?", "%s").encode(), parameters)
                return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []
            except psycopg.Error as error:
                if not self._connection.closed or (pause := next(pauses, None)) is None:
                    raise self._error(error) from None
                time.sleep(pause)

    def has_table(self, name: str) -> bool:
        return self.execute("SELECT to_regclass(?)", [name])[0][0] is not None

    def create(self, statements: Sequence[str]) -> None:
        self.execute("; ".join([f"SELECT pg_advisory_xact_lock({_CREATION_LOCK})", *statements]))

    def now(self) -> float:
        return time.time() + self._offset

    def up_since(self) -> float:
        return self._up_since

    def close(self) -> None:
        self._connection.close()
