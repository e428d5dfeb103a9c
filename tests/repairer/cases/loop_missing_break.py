"""An author goes round again after its draft is accepted."""

from counterpoint.lang import agent, decide, receive, send, work


@agent
def author():
    while True:
        work("draft")
        send(editor, "draft")
        if receive(editor, "accept", "revise").label == "accept":
            work("celebrate")


@agent
def editor():
    while True:
        receive(author, "draft")
        if decide("Is it good?"):
            send(author, "accept")
            break
        send(author, "revise")
