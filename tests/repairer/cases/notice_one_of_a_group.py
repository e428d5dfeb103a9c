"""Only the chosen bidder hears the result."""

from counterpoint.lang import agent, decide, receive, send, work


@agent(count=3)
def bidder(i):
    send(buyer, "bid")
    receive(buyer, "won")
    work(f"supply-{i}")


@agent
def buyer():
    for each in bidder:
        receive(each, "bid")
    winner = decide("Who wins?", 0, 1, 2)
    send(bidder[winner], "won")
