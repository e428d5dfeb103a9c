"""Each migration takes its tables one by one."""

from counterpoint.lang import Lock, acquire, agent, release, work

tables = [Lock() for _ in range(3)]
PLANS = [[0, 1, 2], [2, 0], [1, 0]]


@agent(count=3)
def migration(i):
    for table in PLANS[i]:
        acquire(tables[table])
    work(f"migrate-{i}", uses=[tables[table] for table in PLANS[i]])
    for table in PLANS[i]:
        release(tables[table])
