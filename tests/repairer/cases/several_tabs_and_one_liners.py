"""Tabs and one-liners, with a leak and a typo."""

from counterpoint.lang import Lock, acquire, agent, decide, receive, release, send, work

# fmt: off
# ruff: noqa: E701, E702, W191
key = Lock()


@agent
def signer():
	acquire(key)
	if not decide("Is it trusted?"): send(mirror, "refused"); return
	work("sign", uses=[key]); release(key)
	send(mirror, "signed")


@agent
def mirror():
	if receive(signer, "sigend", "refused").label != "refused": work("upload", after=["sign"])
