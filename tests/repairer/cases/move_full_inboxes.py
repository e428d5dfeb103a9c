"""Two peers each send a burst before they read."""

from counterpoint.lang import agent, receive, send


@agent(inbox=1)
def east():
    for _ in range(2):
        send(west, "row")
    for _ in range(2):
        receive(west, "row")


@agent(inbox=1)
def west():
    for _ in range(2):
        send(east, "row")
    for _ in range(2):
        receive(east, "row")
