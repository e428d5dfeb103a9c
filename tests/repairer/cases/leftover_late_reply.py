"""A reply comes after its timeout."""

from counterpoint.lang import agent, receive, send, work


@agent
def asker():
    send(expert, "question")
    if receive(expert, "answer", timeout=30):
        work("use-answer")
    else:
        work("guess")


@agent
def expert():
    receive(asker, "question")
    work("think")
    send(asker, "answer")
