"""A server acknowledges only what it had to fetch."""

from counterpoint.lang import agent, decide, receive, send, work


@agent(count=2)
def client(i):
    send(server, "get")
    receive(server, "value")
    work(f"use-{i}")


@agent
def server():
    for _ in client:
        request = receive(client, "get")
        if decide("Is the cache stale?"):
            work("fetch")
            send(request.sender, "value")
