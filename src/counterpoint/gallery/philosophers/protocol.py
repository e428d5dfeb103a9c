"""Five philosophers share five forks, and each eats as many helpings as they like."""

from counterpoint.lang import Lock, acquire, agent, decide, goal, release, work

SEATS = 5
fork = [Lock() for _ in range(SEATS)]

goal("eat_0")
goal("eat_1")
goal("eat_2")
goal("eat_3")
goal("eat_4")


@agent(count=SEATS)
def philosopher(i):
    """You think, and then eat with the two forks beside you."""
    work(f"think_{i}", "Think of something to say over lunch.")
    # The lower fork first. If all reached to the left, each could hold one fork and wait for the next.
    first, second = sorted([fork[i], fork[(i + 1) % SEATS]])
    while True:
        acquire(first)
        acquire(second)
        work(f"eat_{i}", "Eat one helping.", uses=[first, second], after=[f"think_{i}"])
        release(second)
        release(first)
        if decide("Another helping?", "more", "enough") == "enough":
            break
