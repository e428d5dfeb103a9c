"""Each job needs two slots, and takes them one at a time."""

from counterpoint.lang import Pool, acquire, agent, release, work

slots = Pool(2)


@agent(count=2)
def job(i):
    acquire(slots)
    acquire(slots)
    work(f"render-{i}", uses=[slots])
    release(slots)
    release(slots)
