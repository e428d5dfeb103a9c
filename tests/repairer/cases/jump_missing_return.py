"""After it turns a request down, the gateway goes on to store it."""

from counterpoint.lang import agent, work


@agent
def gateway():
    if not work("verify", may_fail=True):
        work("log")
    work("store", after=["verify"])
