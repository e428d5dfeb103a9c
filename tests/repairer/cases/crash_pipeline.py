"""Any stage of a pipeline may crash."""

from counterpoint.lang import agent, receive, send, work


@agent
def fetcher():
    work("fetch")
    send(cleaner, "raw")


@agent
def cleaner():
    receive(fetcher, "raw")
    work("clean", after=["fetch"])
    send(plotter, "tidy")


@agent
def plotter():
    receive(cleaner, "tidy")
    work("plot", after=["clean"])
