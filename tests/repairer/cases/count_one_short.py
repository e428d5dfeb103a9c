"""The lead counts one worker too few."""

from counterpoint.lang import agent, receive, send, work

WORKERS = 3


@agent(count=WORKERS)
def worker(i):
    work(f"part-{i}")
    send(lead, "done")


@agent
def lead():
    pending = WORKERS - 1
    while pending:
        receive(worker, "done")
        pending -= 1
    work("join", after=[f"part-{i}" for i in range(WORKERS)])
