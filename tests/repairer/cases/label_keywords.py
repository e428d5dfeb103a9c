"""Steps are written with keywords and without labels."""

from counterpoint.lang import agent, decide, receive, send, work


@agent
def sensor():
    send(to=hub, label="reading")
    if decide("Is it hot?"):
        send(to=fan, label="on")


@agent
def hub():
    receive(sensor)


@agent
def fan():
    receive(sensor)
    work("spin")
