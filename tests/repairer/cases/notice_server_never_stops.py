"""A server outlives clients that ask any number of times."""

from counterpoint.lang import agent, decide, receive, send, work


@agent(count=3)
def client(i):
    while decide("Ask again?"):
        send(server, "ask")
        receive(server, "reply")


@agent
def server():
    while True:
        request = receive(client, "ask")
        work("answer")
        send(request.sender, "reply")
