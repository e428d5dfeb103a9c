"""The only work that meets the goal may fail."""

from counterpoint.lang import agent, goal, receive, send, work

goal("launch")


@agent
def pilot():
    receive(tower, "clear")
    work("launch", may_fail=True)


@agent
def tower():
    work("inspect")
    send(pilot, "clear")
