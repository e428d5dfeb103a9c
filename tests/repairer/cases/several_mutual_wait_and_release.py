"""Two agents both listen first, and a third releases the wrong lock."""

from counterpoint.lang import Lock, acquire, agent, receive, release, send, work

inbox = Lock()
outbox = Lock()


@agent
def buyer():
    receive(seller, "price")
    send(seller, "interest")
    send(notary, "deal")


@agent
def seller():
    receive(buyer, "interest")
    work("quote")
    send(buyer, "price")


@agent
def notary():
    receive(buyer, "deal")
    acquire(inbox)
    work("file", uses=[inbox], after=["quote"])
    release(outbox)
