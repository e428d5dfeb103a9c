"""Seven agents, with a ring of locks, a typo and a missing wait."""

from counterpoint.lang import Lock, agent, receive, send, work

modules = [Lock() for _ in range(4)]


@agent(count=4)
def dev(i):
    receive(lead, "start")
    with modules[i], modules[(i + 1) % 4]:
        work(f"refactor-{i}", uses=[modules[i], modules[(i + 1) % 4]])
    send(tester, "pushed")


@agent
def lead():
    send(dev, "begin")


@agent
def tester():
    for _ in dev:
        receive(dev, "pushed")
    work("test", after=[f"refactor-{i}" for i in range(4)])


@agent
def releaser():
    work("release", after=["test"])
