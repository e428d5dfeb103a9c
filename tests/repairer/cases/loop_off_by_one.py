"""A collector counts one report too few."""

from counterpoint.lang import agent, receive, send, work

SCOUTS = 3


@agent(count=SCOUTS)
def scout(i):
    work(f"scout-{i}")
    send(collector, "report")


@agent
def collector():
    for _ in range(SCOUTS - 1):
        receive(scout, "report")
    work("map", after=[f"scout-{i}" for i in range(SCOUTS)])
