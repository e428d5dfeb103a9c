"""One agent mixes `with` and `acquire`."""

from counterpoint.lang import Lock, acquire, agent, release, work

config = Lock()
log = Lock()


@agent
def rotator():
    with config, log:
        work("rotate", uses=[config, log])


@agent
def reloader():
    acquire(log)
    with config:
        work("reload", uses=[config, log])
    release(log)
