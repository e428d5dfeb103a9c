"""The news is sent, and nobody waits for it."""

from counterpoint.lang import agent, send, work


@agent(count=2)
def mapper(i):
    work(f"map-{i}")
    send(reducer, "mapped")


@agent
def reducer():
    work("reduce", after=["map-0", "map-1"])
