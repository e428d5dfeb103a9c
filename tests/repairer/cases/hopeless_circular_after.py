"""Each piece of work must come after the other."""

from counterpoint.lang import agent, work


@agent
def chicken():
    work("lay", after=["hatch"])


@agent
def egg():
    work("hatch", after=["lay"])
