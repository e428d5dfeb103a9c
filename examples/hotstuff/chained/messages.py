"""Blocks, certificates and messages. None is ever changed.

A certificate holds its block, and so all the ancestors. That stands in for fetching them, which the paper leaves out.
"""

from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from chained.signatures import Signature


class Block:
    """Its parent is the block that `justify` certifies. Where the paper fills skipped views with blank blocks, this
    leaves a gap, so its "direct parent" is a parent from the view just before."""

    def __init__(self, view: int, justify: "QuorumCertificate | None", commands: tuple[int, ...]) -> None:
        self.view, self.commands = view, commands
        self.justify = justify or QuorumCertificate(0, self, ())  # Genesis justifies itself.
        self.parent: Block = self.justify.block
        self.height: int = self.parent.height + 1 if justify else 0
        self.digest: bytes = sha256(repr((view, commands, justify and self.parent.digest)).encode()).digest()

    def back_to(self, height: int) -> Iterator["Block"]:
        """Itself and its ancestors, as long as they are above `height`."""
        block = self
        while block.height > height:
            yield block
            block = block.parent

    def extends(self, other: "Block") -> bool:
        return any(each.digest == other.digest for each in (self, *(b.parent for b in self.back_to(other.height))))


class QuorumCertificate(NamedTuple):
    view: int
    block: Block
    signatures: tuple[Signature, ...]
    """Each of ("vote", the block's digest)."""


class TimeoutCertificate(NamedTuple):
    view: int
    signatures: tuple[Signature, ...]
    """Each of ("timeout", the view)."""
    high_qc: QuorumCertificate
    """The highest that those timeouts carried."""


class Request(NamedTuple):
    command: int


class Proposal(NamedTuple):
    block: Block
    high_tc: TimeoutCertificate | None


class Vote(NamedTuple):
    block: Block
    signature: Signature


class Timeout(NamedTuple):
    view: int
    signature: Signature
    high_qc: QuorumCertificate
    high_tc: TimeoutCertificate | None


class NewView(NamedTuple):
    high_tc: TimeoutCertificate


Message = Request | Proposal | Vote | Timeout | NewView

GENESIS = Block(0, None, ())
