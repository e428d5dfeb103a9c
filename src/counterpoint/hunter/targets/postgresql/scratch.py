"""One worker's schema, and the connections to its server."""

import os
from contextlib import suppress
from typing import Any

import psycopg

from counterpoint.errors import CounterpointError
from counterpoint.hunter.packs.transactions.statements import CREATE, FILL

Connection = psycopg.Connection[tuple[Any, ...]]

_PREFIX = "counterpoint_scratch_"
_MARK = "Scratch space of counterpoint hunt. It can be dropped when no hunt is running."
_ABANDONED = f"""
    SELECT nspname FROM pg_namespace
    WHERE nspname ~ '^{_PREFIX}[0-9a-f]{{15}}$' AND obj_description(oid, 'pg_namespace') = '{_MARK}'
    AND pg_get_userbyid(nspowner) = current_user"""
# No clock of the server's may end a statement, and no commit need wait for a disk or a standby.
_SETTINGS = """SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0;
    SET synchronous_commit = off"""


class Scratch:
    """Its owner holds an advisory lock named after the schema. So a schema whose lock is free has been abandoned."""

    def __init__(self, url: str) -> None:
        self._url, self._schema = url, _PREFIX + os.urandom(8).hex()[:15]
        self.table = f"{self._schema}.t"
        self._connections: list[Connection] = []
        self._may_exist = False

    def connect(self) -> Connection:
        connection = psycopg.connect(
            self._url, autocommit=True, prepare_threshold=None, connect_timeout=4, application_name="counterpoint"
        )
        self._connections.append(connection)
        # Behind a pooler, our settings and cancellations could reach the sessions of others, and miss our own.
        if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
            raise CounterpointError("This URL leads to a pooler or a proxy. Give that of the server itself.")
        connection.execute(_SETTINGS)
        return connection

    def create(self) -> Connection:
        """Return the connection that owns it."""
        owner = self.connect()
        for (schema,) in owner.execute(_ABANDONED).fetchall():  # Left by a hunt that was killed outright.
            if owner.execute(f"SELECT pg_try_advisory_xact_lock({_lock(schema)})").fetchone() == (True,):
                with suppress(psycopg.DatabaseError):
                    _drop(owner, schema)
        owner.execute(f"SELECT pg_advisory_lock({_lock(self._schema)})")
        self._may_exist = True
        # A vacuum would change plans, and with them which transactions are refused.
        owner.execute(
            f"CREATE SCHEMA {self._schema}; COMMENT ON SCHEMA {self._schema} IS '{_MARK}';"
            f"{CREATE.format(table=self.table)} WITH (autovacuum_enabled = false)"
        )
        return owner

    def refill(self, owner: Connection) -> None:
        """Serializable transactions lock pages, so a run repeats only if the rows start in the same places."""
        owner.execute(f"TRUNCATE {self.table}; {FILL.format(table=self.table)}")

    def remove(self) -> None:
        """An interrupt may have left any connection in mid-statement, so this takes a new one."""
        self._disconnect()
        if self._may_exist:
            with suppress(psycopg.Error):  # If the server is gone, the next hunt does it.
                _drop(self.connect(), self._schema)
            self._disconnect()
            self._may_exist = False

    def _disconnect(self) -> None:
        while self._connections:
            self._connections.pop().close()


def _lock(schema: str) -> int:
    return int(schema.removeprefix(_PREFIX), 16)


def _drop(connection: Connection, schema: str) -> None:
    """Without CASCADE, so that this fails rather than take anything of anyone else's with it."""
    connection.execute(
        f"SET LOCAL lock_timeout = '3s'; SELECT pg_advisory_xact_lock({_lock(schema)});"
        f"DROP TABLE IF EXISTS {schema}.t; DROP SCHEMA IF EXISTS {schema}"
    )
