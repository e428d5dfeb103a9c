"""A failure report is not among the labels that are awaited."""

from counterpoint.lang import agent, receive, send, work


@agent
def builder():
    if work("build", may_fail=True):
        send(shipper, "built")
    else:
        send(shipper, "failed")


@agent
def shipper():
    receive(builder, "built")
    work("ship")
