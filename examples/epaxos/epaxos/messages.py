"""What replicas store, and what they tell each other."""

from enum import IntEnum
from typing import NamedTuple


class Instance(NamedTuple):
    """Each replica has a row of instances, for the commands that it leads."""

    leader: int
    number: int


class Ballot(NamedTuple):
    """Round 0 belongs to the instance's leader, and is the only one with a fast path."""

    round: int
    owner: int


class Command(NamedTuple):
    id: int
    key: str
    value: int | None
    """What to write, or `None` to read."""

    def conflicts_with(self, other: "Command") -> bool:
        return self.key == other.key and (self.value is not None or other.value is not None)


class Proposal(NamedTuple):
    """A command and its attributes, on which replicas agree as one. The default is the no-op."""

    command: Command | None = None
    seq: int = 0
    deps: frozenset[Instance] = frozenset()


class Status(IntEnum):
    UNSEEN = 0
    PRE_ACCEPTED = 1
    ACCEPTED = 2
    COMMITTED = 3


class Record(NamedTuple):
    """All that a replica stores of one instance."""

    promised: Ballot = Ballot(0, 0)
    voted: Ballot = Ballot(0, 0)
    """The ballot in which it took `proposal`."""
    status: Status = Status.UNSEEN
    proposal: Proposal = Proposal()
    is_unchanged: bool = False
    """Whether it pre-accepted the proposal as it came, with nothing to add."""


class Message(NamedTuple):
    type: str
    """pre_accept, accept and prepare ask. pre_accept_reply, accept_reply, promise and reject answer. commit tells."""
    instance: Instance
    ballot: Ballot
    proposal: Proposal = Proposal()
    record: Record = Record()
    """In an answer, what its sender has stored."""
