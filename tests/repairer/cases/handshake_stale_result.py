"""A formatter's edit makes the test stale."""

from counterpoint.lang import agent, receive, send, work


@agent
def formatter():
    work("format", undoes=["test"])


@agent
def tester():
    work("test")
    send(shipper, "tested")


@agent
def shipper():
    receive(tester, "tested")
    work("ship", after=["test"])
