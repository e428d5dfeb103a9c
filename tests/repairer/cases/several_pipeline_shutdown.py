"""Two stages never stop, and one lacks its lock."""

from counterpoint.lang import Lock, agent, receive, send, work

store = Lock()


@agent
def source():
    for _ in range(2):
        send(parser, "page")


@agent
def parser():
    while True:
        receive(source, "page")
        work("parse")
        send(sink, "record")


@agent
def sink():
    while True:
        receive(parser, "record")
        work("save", uses=[store])
