"""A lead guesses who will report."""

from counterpoint.lang import agent, decide, receive, send, work


@agent
def router():
    if decide("Is it a bug?"):
        send(fixer, "go")
        send(writer, "idle")
    else:
        send(fixer, "idle")
        send(writer, "go")


@agent
def fixer():
    if receive(router).label == "go":
        send(lead, "patch")


@agent
def writer():
    if receive(router).label == "go":
        send(lead, "article")


@agent
def lead():
    match decide("Who will report?", "fixer", "writer"):
        case "fixer":
            receive(fixer, "patch")
            work("merge")
        case "writer":
            receive(writer, "article")
            work("publish")
