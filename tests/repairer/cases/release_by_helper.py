"""A helper takes a slot for its caller, which forgets it on failure."""

from counterpoint.lang import Pool, acquire, agent, release, work

seats = Pool(2)


def sit():
    acquire(seats)
    work("log-in", uses=[seats])


@agent(count=3)
def analyst(i):
    sit()
    if work(f"query-{i}", uses=[seats], may_fail=True):
        release(seats)
        work(f"report-{i}")
