"""A fixed order of service, and a slot that is kept on failure."""

from counterpoint.lang import Lock, Pool, acquire, agent, receive, release, send, work

bench = Lock()
probes = Pool(1)


@agent(count=2)
def lab(i):
    with bench:
        send(supervisor, "sample")
        receive(supervisor, "noted")


@agent
def supervisor():
    for member in lab:
        receive(member, "sample")
        send(member, "noted")
    send(auditor, "complete")


@agent
def auditor():
    receive(supervisor, "complete")
    acquire(probes)
    if not work("audit", uses=[probes], may_fail=True):
        return
    release(probes)
