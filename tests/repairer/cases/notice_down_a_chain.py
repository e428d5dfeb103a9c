"""A cancellation has to travel down a pipeline."""

from counterpoint.lang import agent, decide, receive, send, work


@agent
def intake():
    if not decide("Is the order valid?"):
        return
    send(picker, "order")


@agent
def picker():
    receive(intake, "order")
    work("pick")
    send(packer, "picked")


@agent
def packer():
    receive(picker, "picked")
    work("pack")
    send(courier, "packed")


@agent
def courier():
    receive(packer, "packed")
    work("deliver")
