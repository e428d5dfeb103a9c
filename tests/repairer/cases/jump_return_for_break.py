"""The searcher leaves altogether when it should only leave its loop."""

from counterpoint.lang import agent, receive, send, work


@agent
def searcher():
    for _ in range(2):
        if work("search", may_fail=True):
            return
    send(lead, "over")


@agent
def lead():
    receive(searcher, "over")
