"""A desk hears all buyers before any seller, but they share one line."""

from counterpoint.lang import Lock, agent, receive, send, work

line = Lock()


def call():
    with line:
        send(desk, "call")
        receive(desk, "answer")
        work("talk", uses=[line])


@agent(count=2)
def buyer(i):
    call()


@agent
def seller():
    call()


@agent
def desk():
    for caller in [*buyer, seller]:
        receive(caller, "call")
        work("note")
        send(caller, "answer")
