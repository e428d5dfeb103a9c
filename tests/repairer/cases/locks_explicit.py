"""Explicit acquisitions in opposite orders."""

from counterpoint.lang import Lock, acquire, agent, release, work

repo = Lock()
ci = Lock()


@agent
def merger():
    acquire(repo)
    acquire(ci)
    work("merge", uses=[repo, ci])
    release(ci)
    release(repo)


@agent(count=2)
def tester(i):
    acquire(ci)  # Book the runner.
    acquire(repo)  # Then the checkout.
    work(f"test-{i}", uses=[repo, ci])
    release(repo)
    release(ci)
