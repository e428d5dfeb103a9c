"""A diamond of work with no messages at all."""

from counterpoint.lang import agent, work


@agent
def spec():
    work("specify")


@agent
def front():
    work("front-end", after=["specify"])


@agent
def back():
    work("back-end", after=["specify"])


@agent
def integrator():
    work("integrate", after=["front-end", "back-end"])
