"""An approver hears three named peers in a fixed order."""

from counterpoint.lang import Lock, agent, receive, send, work

desk = Lock()


def ask(name):
    with desk:
        send(approver, "ask")
        receive(approver, "ok")
        work(name, uses=[desk])


@agent
def sales():
    ask("quote")


@agent
def legal():
    ask("contract")


@agent
def finance():
    ask("invoice")


@agent
def approver():
    receive(sales, "ask")
    send(sales, "ok")
    receive(legal, "ask")
    send(legal, "ok")
    receive(finance, "ask")
    send(finance, "ok")
