"""The lead never crosses a worker off."""

from counterpoint.lang import agent, receive, send, work


@agent(count=2)
def worker(i):
    send(lead, "done")


@agent
def lead():
    waiting = set(worker)
    while waiting:
        message = receive(waiting, "done")
        work(f"read-{message.sender.index}")
