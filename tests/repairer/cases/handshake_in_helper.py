"""All work goes through one helper."""

from counterpoint.lang import Lock, agent, work

repo = Lock()


def edit(name, needs=()):
    with repo:
        work(name, uses=[repo], after=needs)


@agent
def architect():
    edit("schema")


@agent(count=2)
def developer(i):
    edit(f"feature-{i}", ["schema"])
