"""The lead publishes after each part, and not after the last."""

from counterpoint.lang import agent, receive, send, work


@agent(count=2)
def writer(i):
    work(f"part-{i}")
    send(lead, "done")


@agent
def lead():
    for _ in range(2):
        receive(writer, "done")
        work("publish", after=["part-0", "part-1"])
