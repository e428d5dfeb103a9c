"""Every member's second phase needs every member's first."""

from counterpoint.lang import agent, work

N = 3


@agent(count=N)
def peer(i):
    work(f"compute-{i}")
    work(f"exchange-{i}", after=[f"compute-{j}" for j in range(N)])
