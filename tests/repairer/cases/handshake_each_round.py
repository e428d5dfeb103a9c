"""Each round's review needs that round's draft."""

from counterpoint.lang import agent, work


@agent
def writer():
    for turn in range(3):
        work(f"draft-{turn}")


@agent
def reviewer():
    for turn in range(3):
        work(f"review-{turn}", after=[f"draft-{turn}"])
