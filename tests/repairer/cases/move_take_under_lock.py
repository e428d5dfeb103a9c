"""A consumer waits for stock while it holds the shelf."""

from counterpoint.lang import Lock, Stock, agent, put, take, work

shelf = Lock()
parts = Stock(0)


@agent
def maker():
    for _ in range(2):
        with shelf:
            work("make", uses=[shelf])
            put(parts)


@agent(count=2)
def fitter(i):
    with shelf:
        take(parts)
        work(f"fit-{i}", uses=[shelf])
