"""Visitors wait their turn at a gate, and keep it."""

from counterpoint.lang import Lock, acquire, agent, work

gate = Lock()


@agent(count=2)
def visitor(i):
    work(f"prepare-{i}")
    acquire(gate)
