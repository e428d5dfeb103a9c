"""The label of a reply is read although it may have timed out."""

from counterpoint.lang import agent, decide, receive, send, work


@agent(discards=["yes", "no"])
def asker():
    send(owner, "may-i")
    reply = receive(owner, "yes", "no", timeout=60)
    if reply.label == "yes":
        work("proceed")


@agent
def owner():
    receive(asker, "may-i")
    send(asker, decide("May it?", "yes", "no"))
