"""An author waits for a review while holding the draft."""

from counterpoint.lang import Lock, agent, decide, receive, send, work

draft = Lock()


@agent
def author():
    with draft:
        work("write", uses=[draft])
        send(reviewer, "ready")
        # The verdict decides whether to go on.
        verdict = receive(reviewer, "accept", "reject")
        if verdict.label == "accept":
            work("polish", uses=[draft])


@agent
def reviewer():
    receive(author, "ready")
    with draft:
        work("review", uses=[draft], after=["write"])
    send(author, decide("Is it good?", "accept", "reject"))
