"""Everyone in a ring listens before speaking."""

from counterpoint.lang import agent, receive, send, work

N = 4


@agent(count=N)
def node(i):
    receive(node[(i - 1) % N], "hello")
    send(node[(i + 1) % N], "hello")
    work(f"join-{i}")
