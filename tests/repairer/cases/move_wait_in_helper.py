"""A helper waits for an answer under its caller's lock."""

from counterpoint.lang import Lock, acquire, agent, decide, receive, release, send, work

db = Lock()


def consult():
    send(oracle, "question")
    return receive(oracle, "yes", "no").label == "yes"


@agent(count=2)
def clerk(i):
    acquire(db)
    work(f"read-{i}", uses=[db])
    if consult():
        work(f"write-{i}", uses=[db])
    release(db)


@agent
def oracle():
    for _ in clerk:
        asked = receive(clerk, "question")
        with db:
            work("look-up", uses=[db])
        send(asked.sender, decide("Well?", "yes", "no"))
