"""The votes cannot always reach the quorum that is asserted."""

from counterpoint.lang import agent, decide, receive, send, work


@agent(count=3)
def voter(i):
    send(teller, decide("Your vote?", "yes", "no"))


@agent
def teller():
    votes = 0
    for member in voter:
        if receive(member, "yes", "no").label == "yes":
            votes += 1
    assert votes >= 2
    work("enact")
