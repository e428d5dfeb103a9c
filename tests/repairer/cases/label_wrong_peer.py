"""Replies all go to the first client."""

from counterpoint.lang import agent, receive, send, work


@agent(count=3)
def client(i):
    send(server, "query")
    receive(server, "answer")


@agent
def server():
    for _ in range(3):
        query = receive(client, "query")
        work(f"look-up-{query.sender.index}")
        send(client[0], "answer")
