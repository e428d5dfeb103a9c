"""The result of an acquisition with a timeout is ignored."""

from counterpoint.lang import Lock, acquire, agent, release, work

cache = Lock()


@agent(count=2)
def refresher(i):
    acquire(cache, timeout=5)
    work(f"refresh-{i}", uses=[cache])
    release(cache)
