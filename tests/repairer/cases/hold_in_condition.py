"""Work in a condition lacks its lock, and the branches talk to a peer that needs it."""

from counterpoint.lang import Lock, agent, receive, send, work

env = Lock()


@agent
def tester():
    if work("test", uses=[env], may_fail=True):
        send(fixer, "green")
    else:
        send(fixer, "red")
        receive(fixer, "fixed")


@agent
def fixer():
    if receive(tester, "green", "red").label == "red":
        with env:
            work("fix", uses=[env])
        send(tester, "fixed")
