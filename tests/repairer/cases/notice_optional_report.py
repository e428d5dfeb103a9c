"""A lead waits for reports that each scout may withhold."""

from counterpoint.lang import agent, goal, receive, send, work

goal("summarise")


@agent(count=3)
def scout(i):
    if work(f"search-{i}", may_fail=True):
        send(lead, "found")


@agent
def lead():
    for member in scout:
        receive(member, "found")
        work("read")
    work("summarise")
