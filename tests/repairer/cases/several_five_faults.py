"""A newsroom with five independent slips."""

from counterpoint.lang import Lock, agent, decide, receive, send, work

site = Lock()
archive = Lock()


@agent
def reporter():
    with site, archive:
        work("write", uses=[site, archive])
    send(editor, "story")
    send(editor, "notes")


@agent
def photographer():
    with archive, site:
        work("upload", uses=[site, archive])
    send(editor, "photo")


@agent
def editor():
    receive(reporter, "story")
    receive(photographer, "photos")
    if decide("Run it?"):
        send(publisher, "go")


@agent
def publisher():
    receive(editor, "go")
    work("publish", uses=[site], after=["write", "upload"])
