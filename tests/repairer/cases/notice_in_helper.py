"""A worker waits in a helper, and is never told to stop."""

from counterpoint.lang import agent, decide, receive, send, work


def next_job():
    return receive(boss, "small", "large").label


@agent
def boss():
    while decide("Is there more?"):
        send(hand, decide("How big?", "small", "large"))
        receive(hand, "done")


@agent
def hand():
    while True:
        size = next_job()
        work(f"do-{size}")
        send(boss, "done")
