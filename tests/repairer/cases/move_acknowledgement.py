"""An acknowledgement is sent on one branch only, and the goal needs it on both."""

from counterpoint.lang import agent, decide, goal, receive, send, work

goal("publish")


@agent
def editor():
    send(checker, "text")
    receive(checker, "checked")
    work("publish")


@agent
def checker():
    receive(editor, "text")
    if decide("Any typos?"):
        work("correct")
        send(editor, "checked")
