"""A chair stops reading at the first veto."""

from counterpoint.lang import agent, decide, goal, receive, send, work

goal("adopt", "drop")


@agent(count=3)
def member(i):
    send(chair, decide("Your vote?", "yes", "no"))


@agent
def chair():
    for voter in member:
        if receive(voter, "yes", "no").label == "no":
            work("drop", excludes=["adopt"])
            return
    work("adopt")
