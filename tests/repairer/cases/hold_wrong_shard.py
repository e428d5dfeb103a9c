"""Workers lock one shard and write another."""

from counterpoint.lang import Lock, agent, work

shards = [Lock() for _ in range(3)]


@agent(count=3)
def worker(i):
    with shards[0]:
        work(f"compact-{i}", uses=[shards[i]])
