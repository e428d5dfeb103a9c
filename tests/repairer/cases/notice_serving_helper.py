"""A loop serves requests through a helper, and never ends."""

from counterpoint.lang import agent, receive, send, work


def serve():
    request = receive(user, "upload")
    work("store")
    send(request.sender, "stored")


@agent
def user():
    for _ in range(2):
        send(vault, "upload")
        receive(vault, "stored")


@agent
def vault():
    while True:
        serve()
