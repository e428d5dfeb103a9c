"""A label is misspelt by its sender."""

from counterpoint.lang import agent, decide, receive, send, work


@agent
def reviewer():
    if decide("Is it good?"):
        send(author, "aproved")
    else:
        send(author, "rejected")


@agent
def author():
    match receive(reviewer, "approved", "rejected").label:
        case "approved":
            work("merge")
        case "rejected":
            work("close")
