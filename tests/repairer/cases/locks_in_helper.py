"""Transfers lock both accounts through a helper."""

from counterpoint.lang import Lock, agent, work

accounts = [Lock() for _ in range(3)]


def transfer(name, source, target):
    with accounts[source], accounts[target]:
        work(name, uses=[accounts[source], accounts[target]])


@agent(count=3)
def teller(i):
    transfer(f"transfer-{i}", i, (i + 1) % 3)
