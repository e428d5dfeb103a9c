"""The server compares with a label that nobody sends."""

from counterpoint.lang import agent, receive, send, work


@agent
def client():
    send(server, "job")
    send(server, "stop")


@agent
def server():
    while receive(client).label != "stpo":
        work("serve")
