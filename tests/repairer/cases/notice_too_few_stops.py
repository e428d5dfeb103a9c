"""Only one of the workers is told to stop."""

from counterpoint.lang import agent, receive, send, work


@agent
def manager():
    for each in worker:
        send(each, "task")
    send(worker[0], "stop")


@agent(count=3)
def worker(i):
    while receive(manager, "task", "stop").label == "task":
        work(f"task-{i}")
