"""Two early returns keep the lock."""

from counterpoint.lang import Lock, acquire, agent, release, work

staging = Lock()


@agent(count=2)
def deployer(i):
    acquire(staging)
    if not work(f"upload-{i}", uses=[staging], may_fail=True):
        return
    if not work(f"smoke-{i}", uses=[staging], may_fail=True):
        return  # Leave it for a person.
    work(f"promote-{i}", uses=[staging])
    release(staging)
