"""Ideal signatures. One is an object that its committee made, so the only way to hold one is to have been given it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, eq=False, slots=True)
class Signature:
    signer: int


Key = Callable[[Hashable], Signature]
"""Signs a statement for one member."""


class Committee:
    """What is public: who the members are, who leads, and whether a signature is real."""

    def __init__(self, size: int, tenure: int) -> None:
        self.members = range(size)
        self.quorum = size - (size - 1) // 3
        self._tenure = tenure
        self._signed: dict[Signature, Hashable] = {}

    @classmethod
    def deal(cls, size: int, tenure: int) -> tuple["Committee", list[Key]]:
        """A committee and its members' keys, which are not to be had in any other way."""
        committee = cls(size, tenure)

        def key_of(member: int) -> Key:
            def sign(statement: Hashable) -> Signature:
                committee._signed[signature := Signature(member)] = statement
                return signature

            return sign

        return committee, [key_of(member) for member in committee.members]

    def leader(self, view: int) -> int:
        """A commit takes four views in a row with honest leaders. If each led only one, a single silent member of four
        would stop every commit, so `tenure` is at least 2."""
        return view // self._tenure % len(self.members)

    def verifies(self, signature: Signature, statement: Hashable) -> bool:
        return self._signed.get(signature) == statement

    def certifies(self, signatures: Sequence[Signature], statement: Hashable) -> bool:
        signers = {each.signer for each in signatures}
        return len(signers) >= self.quorum and all(self.verifies(each, statement) for each in signatures)
