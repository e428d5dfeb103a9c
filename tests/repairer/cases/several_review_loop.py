"""A review loop waits under its lock, and publishes without it."""

from counterpoint.lang import Lock, agent, decide, receive, send, work

doc = Lock()


@agent(count=2)
def writer(i):
    while True:
        with doc:
            work(f"draft-{i}", uses=[doc])
            send(editor, "draft")
            reply = receive(editor, "accept", "revise")
        if reply.label == "accept":
            break


@agent
def editor():
    pending = 2
    while pending:
        draft = receive(writer, "draft")
        with doc:
            work("read", uses=[doc])
        if decide("Is it good?"):
            send(draft.sender, "accept")
            pending -= 1
        else:
            send(draft.sender, "revise")
    work("publish", uses=[doc], after=["draft-0", "draft-1"])
