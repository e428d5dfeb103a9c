"""Diners pick up forks by hand, and think in between."""

from counterpoint.lang import Lock, acquire, agent, release, work

N = 4
forks = [Lock() for _ in range(N)]


@agent(count=N)
def diner(i):
    left, right = forks[i], forks[(i + 1) % N]
    acquire(left)
    work(f"think-{i}", uses=[left])
    acquire(right)
    work(f"eat-{i}", uses=[left, right])
    release(right)
    release(left)
