"""A commented list of labels lacks one."""

from counterpoint.lang import agent, decide, receive, send, work


@agent
def prober():
    send(pager, decide("How is it?", "up", "slow", "down"))


@agent
def pager():
    status = receive(
        prober,
        "up",  # Nothing to do.
        "down",  # Wake somebody.
    )
    if status.label == "down":
        work("page")
