"""The client waits twice for one answer."""

from counterpoint.lang import agent, receive, send


@agent
def client():
    send(server, "ask")
    receive(server, "answer")
    receive(server, "answer")


@agent
def server():
    receive(client, "ask")
    send(client, "answer")
