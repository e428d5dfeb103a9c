"""A lock is released even when its acquisition timed out."""

from counterpoint.lang import Lock, acquire, agent, release, work

printer = Lock()


@agent(count=2)
def office(i):
    if acquire(printer, timeout=10):
        work(f"print-{i}", uses=[printer])
    release(printer)
