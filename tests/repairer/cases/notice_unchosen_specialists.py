"""Triage tells only the specialist that it picks."""

from counterpoint.lang import agent, decide, receive, send, work


@agent
def triage():
    match decide("Whose ticket is it?", "billing", "network", "account"):
        case "billing":
            send(billing, "ticket")
        case "network":
            send(network, "ticket")
        case "account":
            send(account, "ticket")


@agent
def billing():
    receive(triage, "ticket")
    work("refund")


@agent
def network():
    receive(triage, "ticket")
    work("reroute")


@agent
def account():
    receive(triage, "ticket")
    work("reset")
