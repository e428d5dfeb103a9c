from counterpoint.lang import Lock, agent, decide, goal, receive, send, work

WRITERS = 2
issue = Lock(files=["issue/**"])

goal("publish")


@agent(count=WRITERS)
def writer(i):
    """You write one article."""
    while True:
        with issue:
            work("write", uses=[issue])
        send(editor, "draft")
        if receive(editor, "accept", "revise").label == "accept":
            break


@agent
def editor():
    """You review every draft, and publish when all are good."""
    settled = 0
    while settled < WRITERS:
        draft = receive(writer, "draft")
        verdict = decide("Is it good?", "accept", "revise")
        send(draft.sender, verdict)
        if verdict == "accept":
            settled += 1
    work("publish", after=["write"])
