"""A dispatcher serves in index order while workers queue on one slot."""

from counterpoint.lang import Pool, agent, receive, send, work

gpu = Pool(1)


@agent(count=3)
def worker(i):
    with gpu:
        send(dispatcher, "request")
        receive(dispatcher, "grant")
        work(f"infer-{i}", uses=[gpu])


@agent
def dispatcher():
    for i in range(3):
        receive(worker[i], "request")
        send(worker[i], "grant")
