"""Unguarded work, a missing wait and an unread receipt."""

from counterpoint.lang import Lock, agent, receive, send, work

table = Lock()


@agent
def extractor():
    work("extract")
    send(transformer, "rows")


@agent
def transformer():
    receive(extractor, "rows")
    work("transform", uses=[table], after=["extract"])
    send(extractor, "receipt")


@agent
def loader():
    with table:
        work("load", uses=[table], after=["transform"])
