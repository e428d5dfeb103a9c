"""A coder gives up after two rounds without saying so."""

from counterpoint.lang import agent, receive, send, work


@agent
def coder():
    for _ in range(2):
        work("code")
        send(critic, "patch")
        if receive(critic, "pass", "fail").label == "pass":
            break


@agent
def critic():
    while True:
        receive(coder, "patch")
        if work("test", may_fail=True):
            send(coder, "pass")
            break
        send(coder, "fail")
