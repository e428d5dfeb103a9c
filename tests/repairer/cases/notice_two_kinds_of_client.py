"""A logger serves an agent and a group, and never stops."""

from counterpoint.lang import agent, decide, receive, send, work


@agent
def web():
    send(logger, "line")


@agent(count=2)
def job(i):
    if decide("Anything to say?"):
        send(logger, "line")


@agent
def logger():
    while True:
        receive([web, *job], "line")
        work("append")
