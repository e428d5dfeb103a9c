"""Of two failures, only one is announced."""

from counterpoint.lang import agent, receive, send, work


@agent
def builder():
    if not work("compile", may_fail=True):
        send(shipper, "abort")
        return
    if not work("link", may_fail=True):
        return
    send(shipper, "built")


@agent
def shipper():
    match receive(builder, "built", "abort").label:
        case "built":
            work("ship")
        case "abort":
            work("clean-up")
