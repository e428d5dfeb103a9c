"""Two sides use different words for both verdicts."""

from counterpoint.lang import agent, decide, receive, send, work


@agent
def reviewer():
    if decide("Is it good?"):
        send(author, "lgtm")
    else:
        send(author, "rejected")


@agent
def author():
    if receive(reviewer, "approve", "reject").label == "approve":
        work("merge")
    else:
        work("close")
