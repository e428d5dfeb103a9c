"""The deployer never hears of a rejection."""

from counterpoint.lang import agent, decide, receive, send, work


@agent
def author():
    work("write")
    send(reviewer, "patch")
    receive(reviewer, "approve", "reject")


@agent
def reviewer():
    receive(author, "patch")
    if decide("Is it safe?"):
        send(author, "approve")
        send(deployer, "approve")
    else:
        send(author, "reject")


@agent
def deployer():
    receive(reviewer, "approve")
    work("deploy")
