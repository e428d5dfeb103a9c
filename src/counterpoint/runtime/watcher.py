"""One thread for each open run, which looks out for other processes' steps and keeps leases, however many wait."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from counterpoint.errors import CounterpointError
from counterpoint.runtime.journal import Journal
from counterpoint.runtime.leases import Leases

_PAUSE_MIN, _PAUSE_MAX = 0.002, 0.25
_SUSPENDED_SECONDS = 2


class Watcher:
    def __init__(self, journal: Journal, leases: Leases) -> None:
        self._journal, self._leases = journal, leases
        self._present: Counter[str | None] = Counter()
        self._thread: threading.Thread | None = None
        self._nudge = threading.Event()
        self._closed = False
        self._busy_at = 0.0

    @contextmanager
    def watching(self, agent: str | None, listener: Callable[[], None] | None = None) -> Iterator[None]:
        """For this time, keep the agent's lease, and call the listener whenever the ledger changes."""
        with self._journal.lock:
            self._present[agent] += 1
            if listener:
                self._journal.listeners.add(listener)
                listener()  # The change may have come since the caller looked.
            self._busy_at = time.monotonic()
            if self._thread is None:
                self._thread = threading.Thread(target=self._watch, name="counterpoint-watcher", daemon=True)
                self._thread.start()
        self._nudge.set()
        try:
            yield
        finally:
            with self._journal.lock:
                self._present -= Counter([agent])
                self._journal.listeners.difference_update([listener])

    def close(self) -> None:
        with self._journal.lock:
            self._closed, thread = True, self._thread
        self._nudge.set()
        if thread:
            thread.join()

    def _watch(self) -> None:
        while True:
            with self._journal.lock:
                if self._closed or not self._present:
                    self._thread = None
                    return
                self._look()
                # The longer nothing has happened, the less a little more delay matters.
                idle = time.monotonic() - self._busy_at
                pause = min(max(idle / 10, _PAUSE_MIN), _PAUSE_MAX) if self._journal.listeners else _SUSPENDED_SECONDS
                pause = min(pause, self._leases.interval)
            before = time.time()
            self._nudge.wait(pause)
            self._nudge.clear()
            if time.time() - before > pause + _SUSPENDED_SECONDS:
                self._leases.forgive()

    def _look(self) -> None:
        seq = self._journal.ledger.seq
        try:
            self._journal.refresh()
            for agent in filter(None, self._present):
                self._leases.renew(agent)
            self._leases.expire()
        except CounterpointError:
            self._leases.forgive()  # The store is out of reach. Whoever calls next is told so.
        if self._journal.ledger.seq > seq:
            self._busy_at = time.monotonic()
