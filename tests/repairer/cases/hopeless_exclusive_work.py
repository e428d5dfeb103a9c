"""Both pieces of work must be done, and they exclude each other."""

from counterpoint.lang import agent, receive, send, work


@agent
def keeper():
    work("archive", excludes=["delete"])
    send(purger, "archived")


@agent
def purger():
    receive(keeper, "archived")
    work("delete")
