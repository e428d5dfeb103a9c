"""A retry takes the lock again without giving it back."""

from counterpoint.lang import Lock, acquire, agent, release, work

branch = Lock()


@agent(count=2)
def pusher(i):
    while True:
        acquire(branch)
        if work(f"push-{i}", uses=[branch], may_fail=True):
            release(branch)
            break
        work(f"rebase-{i}")
