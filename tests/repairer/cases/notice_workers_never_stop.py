"""Workers wait for tasks after the last one."""

from counterpoint.lang import agent, receive, send, work


@agent
def manager():
    for task in range(3):
        send(worker[task % 2], "task")
        receive(worker[task % 2], "result")
    work("report")


@agent(count=2)
def worker(i):
    while True:
        receive(manager, "task")
        work(f"process-{i}")
        send(manager, "result")
