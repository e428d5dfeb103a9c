"""Progress notes stand before the result."""

from counterpoint.lang import agent, decide, receive, send, work


@agent
def crawler():
    for _ in range(2):
        if decide("Is there news?"):
            send(lead, "progress")
    work("crawl")
    send(lead, "result")


@agent
def lead():
    receive(crawler, "result")
    work("summarise", after=["crawl"])
