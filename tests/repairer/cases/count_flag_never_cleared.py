"""The lead sees the bad news, and does not note it."""

from counterpoint.lang import agent, receive, send, work


@agent
def tester():
    send(lead, "green" if work("test", may_fail=True) else "red")


@agent
def lead():
    clean = True
    if receive(tester, "green", "red").label == "red":
        pass
    if clean:
        work("ship", after=["test"])
