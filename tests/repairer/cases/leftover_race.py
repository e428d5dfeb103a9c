"""Only the first of three answers is read."""

from counterpoint.lang import agent, receive, send, work


@agent(count=3)
def solver(i):
    work(f"solve-{i}")
    send(judge, "answer")


@agent
def judge():
    receive(solver, "answer")
    work("announce")
