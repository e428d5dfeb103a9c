"""What a Byzantine replica can make of its own messages. It has its own key, and what it was sent."""

from random import Random

from chained.messages import (
    GENESIS,
    Block,
    Message,
    NewView,
    Proposal,
    QuorumCertificate,
    Timeout,
    TimeoutCertificate,
    Vote,
)
from chained.signatures import Key, Signature


class Liar:
    """It knows no bug. It changes one field at a time: to another real value, or to one that is almost real."""

    def __init__(self, key: Key) -> None:
        self._sign = key
        self._qcs = {GENESIS.digest: GENESIS.justify}
        self._blocks = {GENESIS.digest: GENESIS}
        self._random = Random(0)

    def hear(self, message: Message) -> None:
        if isinstance(message, Proposal | Vote):
            self._blocks.setdefault(message.block.digest, message.block)
        if isinstance(message, Proposal | Timeout):
            qc = message.block.justify if isinstance(message, Proposal) else message.high_qc
            self._qcs.setdefault(qc.block.digest, qc)

    def rewrite(self, message: Message, random: Random) -> Message:
        self._random = random
        self.hear(message)
        match message, random.randrange(4):
            case Proposal(block, high_tc), 0:
                commands = () if block.commands else (0,)  # No client has asked for 0.
                return Proposal(Block(block.view, block.justify, commands), high_tc)
            case Proposal(block, high_tc), 1:
                view = self._near(block.view)
                return Proposal(Block(view, block.justify, block.commands), self._tc(view - 1, high_tc))
            case Proposal(block, high_tc), _:
                return Proposal(Block(block.view, self._qc(block.justify), block.commands), high_tc)
            case Vote(_, signature), 0:
                return Vote(self._recent(self._blocks), signature)
            case Vote(block, _), choice:
                block = block if choice == 1 else self._recent(self._blocks)
                return Vote(block, self._sign(("vote", block.digest)))
            case Timeout(), 0:
                view = self._near(message.view)
                return message._replace(view=view, signature=self._sign(("timeout", view)))
            case Timeout(), 1:
                return message._replace(high_tc=self._tc(message.view, message.high_tc))
            case Timeout(), _:
                return message._replace(high_qc=self._qc(message.high_qc))
            case NewView(high_tc), _:
                return NewView(self._tc(self._near(high_tc.view), high_tc))
        return message

    def _near(self, view: int) -> int:
        return max(view + self._random.choice((-1, 1, 1, 2, 8)), 1)

    def _recent(self, seen: dict):
        return self._random.choice(list(seen.values())[-5:])

    def _qc(self, real: QuorumCertificate) -> QuorumCertificate:
        match self._random.randrange(4):
            case 0:
                return real._replace(view=self._near(real.view))
            case 1:
                block = self._recent(self._blocks)
                return QuorumCertificate(block.view, block, self._padded(("vote", block.digest), real.signatures))
        return self._recent(self._qcs)

    def _tc(self, view: int, real: TimeoutCertificate | None) -> TimeoutCertificate:
        if real and self._random.random() < 0.3:
            return real._replace(high_qc=self._qc(real.high_qc))
        signatures = self._padded(("timeout", view), real.signatures if real else ())
        return TimeoutCertificate(view, signatures, self._recent(self._qcs))

    def _padded(self, statement: tuple, others: tuple[Signature, ...]) -> tuple[Signature, ...]:
        """In place of a quorum: its own signature, that many times over, or real signatures of something else."""
        own = self._sign(statement)
        return self._random.choice([(own,), (own,) * len(others), others])
