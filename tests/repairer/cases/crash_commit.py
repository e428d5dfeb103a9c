"""Shards wait for a coordinator that may crash."""

from counterpoint.lang import agent, decide, receive, send, work


@agent
def coordinator():
    if decide("Commit?"):
        send(shard, "commit")
    else:
        send(shard, "abort")


@agent(count=2, reliable=True)
def shard(i):
    if receive(coordinator, "commit", "abort").label == "abort":
        work(f"undo-{i}")
    else:
        work(f"apply-{i}")
