"""A commit that does not announce an abort, and whose acknowledgements nobody reads."""

from counterpoint.lang import agent, decide, receive, send, work


@agent
def coordinator():
    send(shard, "prepare")
    agreed = True
    for member in shard:
        if receive(member, "yes", "no").label == "no":
            agreed = False
    if agreed:
        work("commit", excludes=["abort"])
        send(shard, "commit")
    else:
        work("abort")


@agent(count=2)
def shard(i):
    receive(coordinator, "prepare")
    send(coordinator, decide("Can you commit?", "yes", "no"))
    if receive(coordinator, "commit", "abort").label == "commit":
        work(f"apply-{i}", after=["commit"])
    send(coordinator, "ack")
