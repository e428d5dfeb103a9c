"""Notice agents that have gone silent, and apply the crash rule to them or halt the run."""

from counterpoint.runtime.actions import Action
from counterpoint.runtime.entries import Entry
from counterpoint.runtime.journal import Journal
from counterpoint.runtime.monitor import Monitor
from counterpoint.runtime.store import Lease

_RENEWALS_PER_LEASE = 20


def loss_of(monitor: Monitor, agent: str, cause: str) -> Entry:
    """The entry for an agent that is gone: its crash if that was checked, and else a halt, which frees nothing."""
    crash, crashes = Action(agent, "crash"), monitor.semantics.crashes
    if monitor.move(crash):
        return Entry(kind="step", agent=agent, action=crash, reason=cause)
    if monitor.protocol.agents[monitor.number_of(agent)].reliable:
        why = "it is declared reliable"
    else:
        why = f"the run was checked for no {'more crashes than ' + str(crashes) if crashes else 'crashes'}"
    return Entry(kind="halt", agent=agent, reason=f"{agent} {cause}, and {why}")


class Leases:
    """A renewal is written at most twenty times in a lease, so that a step stays one commit. The lease is that much
    longer to make up for it."""

    def __init__(self, journal: Journal, *, serving: bool) -> None:
        self._journal, self._serving = journal, serving
        self.interval = journal.header.lease_seconds / _RENEWALS_PER_LEASE
        self._renewed: dict[str, float] = {}
        self._checked = 0.0
        self._awake_since = journal.now() if serving else 0.0

    def forgive(self) -> None:
        """Start every lease afresh, after a time in which this process could not have heard from anyone."""
        self._awake_since = self._journal.now()

    def renew(self, agent: str) -> None:
        journal, now = self._journal, self._journal.now()
        if now - self._renewed.get(agent, 0) >= self.interval:
            journal.store.renew(journal.run, agent, Lease(now, self._serving))
            self._renewed[agent] = now

    def silences(self) -> dict[str, tuple[float, bool]]:
        """For each agent that has a lease, how long it has been silent, and whether it comes through a server."""
        journal, ledger = self._journal, self._journal.ledger
        leases, monitor, now = journal.store.leases(journal.run), ledger.monitor, journal.now()
        if not leases:
            return {}  # The clock starts with the first call of any agent.
        if "" not in leases:
            leases[""] = Lease(min(lease.renewed for lease in leases.values()), self._serving)
            journal.store.renew(journal.run, "", leases[""])
        floor = max(ledger.resumed, self._awake_since, journal.store.database.up_since())
        return {
            name: (now - max(floor, seat.active, lease.renewed), lease.served)
            for number, (name, seat) in enumerate(ledger.seats.items())
            if name not in journal.header.humans and not monitor.semantics.node(monitor.state, number).is_end
            for lease in [leases.get(name, leases[""])]
        }

    def expire(self) -> None:
        """Deal with each lease that has run out. Call it with the journal's lock held."""
        journal, seconds = self._journal, self._journal.header.lease_seconds
        if journal.now() - self._checked < self.interval:
            return
        self._checked = journal.now()
        while not journal.ledger.halted:
            silences = self.silences().items()
            gone = [
                name
                for name, (quiet, served) in silences
                if quiet > seconds + self.interval and self._serving >= served
            ]
            if not gone:
                return
            journal.append(loss_of(journal.ledger.monitor, gone[0], f"was silent for more than {seconds:g} seconds"))
