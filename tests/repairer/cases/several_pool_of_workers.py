"""Six agents: a queue of tasks with no end, a kept slot and unguarded work."""

from counterpoint.lang import Lock, Pool, acquire, agent, receive, release, send, work

gpus = Pool(2)
results = Lock()


@agent
def scheduler():
    for _ in range(3):
        ready = receive(worker, "ready")
        send(ready.sender, "task")
    send(reporter, "finished")


@agent(count=3)
def worker(i):
    send(scheduler, "ready")
    receive(scheduler, "task")
    acquire(gpus)
    if not work(f"train-{i}", uses=[gpus], may_fail=True):
        return
    release(gpus)
    work(f"record-{i}", uses=[results])


@agent
def reporter():
    receive(scheduler, "finish")
    work("report")
    send(archivist, "report")


@agent
def archivist():
    work("archive", after=["report"])
    receive(reporter, "report")
