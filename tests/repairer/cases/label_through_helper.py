"""A label is passed to a helper, and misspelt at one call."""

from counterpoint.lang import agent, receive, send, work


def ask(peer, label):
    send(peer, label)
    receive(
        peer,  # Only this one may answer.
        "done",
    )


@agent
def lead():
    ask(linter, "lint")
    ask(tester, "tset")


@agent
def linter():
    receive(lead, "lint")
    work("lint")
    send(lead, "done")


@agent
def tester():
    receive(lead, "test")
    work("test", after=["lint"])
    send(lead, "done")
