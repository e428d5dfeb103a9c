"""A hidden branch, and a logger that never stops."""

from counterpoint.lang import agent, decide, receive, send, work


@agent
def planner():
    send(logger, "entry")
    if decide("Is research needed?"):
        send(researcher, "topic")
        receive(researcher, "findings")
    work("plan")


@agent
def researcher():
    receive(planner, "topic")
    work("research")
    send(planner, "findings")


@agent
def logger():
    while True:
        receive(planner, "entry")
        work("log")
