"""A report needs three analyses and one chart."""

from counterpoint.lang import agent, work


@agent(count=3)
def analyst(i):
    work(f"analyse-{i}")


@agent
def artist():
    work("chart")


@agent
def reporter():
    work("report", after=["analyse-0", "analyse-1", "analyse-2", "chart"])
