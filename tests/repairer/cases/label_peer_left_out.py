"""The chemist tells only one of the two testers."""

from counterpoint.lang import agent, receive, send, work


@agent
def chemist():
    send(biologist, "sample" if work("make", may_fail=True) else "nothing")


@agent
def biologist():
    if receive(chemist, "sample", "nothing").label == "sample":
        work("screen", after=["make"])


@agent
def toxicologist():
    if receive(chemist, "sample", "nothing").label == "sample":
        work("assay", after=["make"])
