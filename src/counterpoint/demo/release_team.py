"""Two agents change a service, and a third tests and ships it. This protocol has two faults."""

from counterpoint.lang import Lock, agent, goal, receive, send, work

api = Lock(files=["api/**"])
schema = Lock(files=["db/**"])

goal("deploy", "roll-back")


@agent
def backend():
    """You add the new endpoint."""
    with api, schema:
        work("add-endpoint", uses=[api, schema])
    send(releaser, "ready")


@agent
def migrator():
    """You migrate the database."""
    with schema, api:  # The schema is this agent's main concern.
        work("migrate", uses=[api, schema])


@agent
def releaser():
    """You test the change, and ship it if it passes."""
    receive(backend, "ready")
    if work("test", after=["add-endpoint", "migrate"], may_fail=True):
        work("deploy", after=["test"])
    else:
        work("roll-back")
