"""A feeder says stop after every item."""

from counterpoint.lang import agent, receive, send, work


@agent
def feeder():
    for _ in range(3):
        send(eater, "item")
        send(eater, "stop")


@agent
def eater():
    while receive(feeder, "item", "stop").label == "item":
        work("digest")
