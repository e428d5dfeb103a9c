"""A deployment follows a build that may fail."""

from counterpoint.lang import agent, work


@agent
def builder():
    work("build", may_fail=True)


@agent
def deployer():
    work("deploy", after=["build"])
