"""Clients of a server that may crash."""

from counterpoint.lang import agent, decide, receive, send, work


@agent(count=2, reliable=True)
def client(i):
    send(server, "ask")
    if receive(server, "yes", "no").label == "yes":
        work(f"proceed-{i}")
    else:
        work(f"give-up-{i}")


@agent
def server():
    for _ in client:
        send(receive(client, "ask").sender, decide("Allow it?", "yes", "no"))
