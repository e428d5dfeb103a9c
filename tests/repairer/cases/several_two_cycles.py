"""Two separate lock cycles."""

from counterpoint.lang import Lock, agent, work

a, b, c, d = Lock(), Lock(), Lock(), Lock()


@agent
def north():
    with a, b:
        work("north", uses=[a, b])


@agent
def south():
    with b, a:
        work("south", uses=[a, b])


@agent
def east():
    with c, d:
        work("east", uses=[c, d])


@agent
def west():
    with d, c:
        work("west", uses=[c, d])
