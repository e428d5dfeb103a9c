"""Work is done just after its lock is released."""

from counterpoint.lang import Lock, acquire, agent, release, work

ledger = Lock()


@agent(count=3)
def clerk(i):
    acquire(ledger)
    work(f"read-{i}", uses=[ledger])
    release(ledger)
    work(f"write-{i}", uses=[ledger])
