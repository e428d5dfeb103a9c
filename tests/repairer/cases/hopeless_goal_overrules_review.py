"""The goal needs a deployment that the reviewer may refuse."""

from counterpoint.lang import agent, decide, goal, receive, send, work

goal("deploy")


@agent
def reviewer():
    if decide("Is it safe?"):
        work("sign")
        send(deployer, "approve")
    else:
        send(deployer, "reject")


@agent
def deployer():
    receive(reviewer, "approve")
    work("deploy")
