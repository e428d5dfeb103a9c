"""The chef tastes in rounds, though one cook may need more tastings than the other."""

from counterpoint.lang import agent, decide, receive, send


@agent(count=2)
def cook(i):
    while True:
        send(chef, "taste")
        if receive(chef, "good", "longer").label == "good":
            break


@agent
def chef():
    good = 0
    while good < 2:
        for member in cook:
            receive(member, "taste")
            verdict = decide("Is it ready?", "good", "longer")
            send(member, verdict)
            if verdict == "good":
                good += 1
