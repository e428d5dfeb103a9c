"""A monitor polls for ever."""

from counterpoint.lang import agent, receive, send, work


@agent
def service():
    work("serve")
    send(monitor, "beat")


@agent
def monitor():
    while True:
        if receive(service, "beat", timeout=5):
            work("note")
        else:
            work("alert")
