"""A lead guesses which member will ask next."""

from counterpoint.lang import agent, decide, receive, send, work


@agent(count=3)
def worker(i):
    send(lead, "result")


@agent
def lead():
    for _ in range(3):
        which = decide("Who is next?", 0, 1, 2)
        receive(worker[which], "result")
    work("merge")
