"""A lead waits for workers that may crash."""

from counterpoint.lang import agent, receive, send, work


@agent(count=2)
def worker(i):
    work(f"part-{i}")
    send(lead, "done")


@agent(reliable=True)
def lead():
    for member in worker:
        receive(member, "done")
    work("assemble")
