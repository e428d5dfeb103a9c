"""The first lock is kept when the second times out."""

from counterpoint.lang import Lock, acquire, agent, release, work

source = Lock()
target = Lock()


@agent(count=2)
def copier(i):
    acquire(source)
    if acquire(target, timeout=5):
        work(f"copy-{i}", uses=[source, target])
        release(target)
        release(source)
    else:
        work(f"defer-{i}")


@agent
def sweeper():
    with target:
        work("sweep", uses=[target])
