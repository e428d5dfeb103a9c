"""The deployer reads the verdict the wrong way round."""

from counterpoint.lang import agent, receive, send, work


@agent
def tester():
    send(deployer, "good" if work("test", may_fail=True) else "bad")


@agent
def deployer():
    if receive(tester, "good", "bad").label != "good":
        work("deploy", after=["test"])
    else:
        work("report")
