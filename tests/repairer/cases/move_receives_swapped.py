"""Messages are read in another order than they are sent."""

from counterpoint.lang import agent, receive, send, work


@agent
def designer():
    work("sketch")
    send(coder, "layout")
    work("colour")
    send(coder, "palette")


@agent
def coder():
    receive(designer, "palette")
    receive(designer, "layout")
    work("implement", after=["sketch", "colour"])
