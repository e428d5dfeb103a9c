"""Run one statement at a time, and go on only when the server has answered it or says that it is blocked."""

import select
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import psycopg
from psycopg import pq

from counterpoint.errors import Place
from counterpoint.hunter.adapter import AdapterError, Description
from counterpoint.hunter.packs.transactions.levels import Level, level_named
from counterpoint.hunter.targets.postgresql import public_name
from counterpoint.hunter.targets.postgresql.scratch import Connection, Scratch
from counterpoint.hunter.targets.sql import SqlAdapter

_POLL_SECONDS = 0.002
"""How soon the server is asked again. It decides nothing."""
_CANCELLED = "57014"
_REFUSALS = {"40001": "could not serialize", "40P01": "deadlock", "23505": "duplicate key", _CANCELLED: "cancelled"}
_ADVICE = {
    "42501": "Grant the user CREATE on the database, for a scratch schema.",
    "25006": "Give a database that can be written to.",
    "too many": "Each worker needs five connections: lower --jobs.",
}


class _Sent(NamedTuple):
    node: int
    name: str
    op: int


class Postgresql(SqlAdapter):
    """Only one statement waits at a time, and a second that blocks is cancelled, as a client's timeout would do.
    Two that woke together would race. And a deadlock thus ends at once, not after the server's `deadlock_timeout`."""

    product = "PostgreSQL"
    levels = (Level.READ_UNCOMMITTED, Level.READ_COMMITTED, Level.REPEATABLE_READ, Level.SERIALIZABLE)

    def __init__(self, location: str) -> None:
        super().__init__(location)
        self._scratch = Scratch(location)
        self.table = self._scratch.table
        self._owner: Connection
        self._sessions: list[Connection] = []
        self._levels: dict[int, Level] = {}
        self._waiting: _Sent | None = None

    def describe(self) -> Description:
        with self._explained():
            if not hasattr(self, "_owner"):
                self._owner = self._scratch.create()
            ((default,),) = self._owner.execute("SHOW default_transaction_isolation").fetchall()
        return self.description(level_named(default, "isolation"))

    def reset(self, nodes: int, knobs: Mapping[str, Any], identities: Sequence[int], verbose: bool) -> None:
        level = self.level(knobs)
        with self._explained():
            if self._waiting:
                self._cancel(self._waiting)
                self._waiting = None
            self._sessions += [self._scratch.connect() for _ in range(len(self._sessions), nodes)]
            for node, session in enumerate(self._sessions):
                session.rollback()
                if self._levels.get(node) != level:
                    session.execute(f"SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL {level!s}")
                    self._levels[node] = level
            self._scratch.refill(self._owner)

    def act(self, node: int, name: str, args: Mapping[str, Any]) -> None:
        sent = _Sent(node, name, args["op"])
        with self._explained():
            self._sessions[node].pgconn.send_query(self.statement(name, args).encode())
            if (blocker := self._settle(sent)) is not None:
                self.note("waits", f"for n{blocker}")
                if not self._waiting:
                    self._waiting = sent
                    return
                self._cancel(sent)
            # The server passes locks on before it answers, so a waiter that it still calls blocked is so.
            if self._waiting and self._settle(self._waiting) is None:
                self._waiting = None

    def close(self) -> None:
        self._scratch.remove()

    def _settle(self, sent: _Sent) -> int | None:
        """Return the session that blocks it, or else give its result. A wait for anyone else ends by itself."""
        session = self._sessions[sent.node]
        while not _has_answer(session):
            query = f"SELECT unnest(pg_blocking_pids({session.info.backend_pid}))"
            blockers = {pid for (pid,) in self._owner.execute(query)}
            for node, other in enumerate(self._sessions):
                if other.info.backend_pid in blockers:
                    return node
        self._collect(sent)
        return None

    def _cancel(self, sent: _Sent) -> None:
        self._owner.execute(f"SELECT pg_cancel_backend({self._sessions[sent.node].info.backend_pid})")
        self._collect(sent)

    def _collect(self, sent: _Sent) -> None:
        session = self._sessions[sent.node]
        # An autocommitted statement can give its rows and then fail to commit, so the last result counts.
        *_, result = _results(session)
        if result.status != pq.ExecStatus.FATAL_ERROR:
            rows = [[result.get_value(row, at) for at in range(result.nfields)] for row in range(result.ntuples)]
            self.succeed(sent.name, sent.op, [[(cell or b"").decode() for cell in row] for row in rows])
            return
        error = psycopg.errors.error_from_result(result)
        if error.sqlstate not in _REFUSALS:  # After any other, a commit may or may not have happened.
            raise error
        session.rollback()
        self.result(sent.op, "failed", _REFUSALS[error.sqlstate])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            said = " ".join(str(error).partition("\n")[0].split()).rstrip(".")
            known = (advice for sign, advice in _ADVICE.items() if sign == error.sqlstate or sign in said.lower())
            message = f"PostgreSQL cannot be used: {said}. {next(known, 'Check the server and the URL.')}"
            raise AdapterError(message, Place(public_name(self.location))) from None


def _has_answer(session: Connection) -> bool:
    wire = session.pgconn
    wire.flush()
    if wire.is_busy() and select.select([wire.socket], [], [], _POLL_SECONDS)[0]:
        wire.consume_input()
    return not wire.is_busy()


def _results(session: Connection) -> Iterator[pq.abc.PGresult]:
    """Up to the server's word that it is ready again. It waits in Python, where a signal can reach it."""
    while True:
        if _has_answer(session):
            if (result := session.pgconn.get_result()) is None:
                return
            yield result
