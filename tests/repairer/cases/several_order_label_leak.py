"""A lock cycle, a typo and a leak."""

from counterpoint.lang import Lock, Pool, acquire, agent, receive, release, send, work

api = Lock()
docs = Lock()
runners = Pool(1)


@agent
def backend():
    with api, docs:
        work("endpoint", uses=[api, docs])
    send(qa, "ready")


@agent
def writer():
    with docs, api:
        work("reference", uses=[api, docs])
    send(qa, "written")


@agent
def qa():
    receive(backend, "ready")
    receive(writer, "writen")
    acquire(runners)
    if work("test", uses=[runners], after=["endpoint", "reference"], may_fail=True):
        release(runners)
        work("ship")
