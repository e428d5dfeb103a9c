from counterpoint.lang import agent, decide, receive, send, work

WRITERS = 2


@agent(count=WRITERS)
def writer(i):
    while True:
        work("write")
        send(editor, "draft")
        if receive(editor, "accept", "revise").label == "accept":
            break


@agent
def editor():
    for _ in range(WRITERS):
        draft = receive(writer, "draft")
        send(draft.sender, decide("Is it good?", "accept", "revise"))
    work("publish", after=["write"])
