"""One side uses a constant, and the other an old spelling."""

from counterpoint.lang import agent, receive, send, work

FINISHED = "finished"


@agent(count=2)
def mapper(i):
    work(f"map-{i}")
    send(reducer, "done")


@agent
def reducer():
    for member in mapper:
        receive(member, FINISHED)
    work("reduce", after=["map-0", "map-1"])
