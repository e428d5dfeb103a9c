"""One replica: the paper's event-driven HotStuff, with the names of its algorithms 4 and 5.

The paper leaves the pacemaker open. This one is DiemBFT's: a view ends with a certificate, of votes or of timeouts.
"""

from typing import NamedTuple, Protocol

from chained.messages import (
    GENESIS,
    Block,
    Message,
    NewView,
    Proposal,
    QuorumCertificate,
    Request,
    Timeout,
    TimeoutCertificate,
    Vote,
)
from chained.signatures import Committee, Key, Signature


class Stored(NamedTuple):
    """All that must survive a crash."""

    voted: int = 0
    """The last view in which it voted or gave up."""
    locked: Block = GENESIS
    committed: Block = GENESIS
    high_qc: QuorumCertificate = GENESIS.justify
    high_tc: TimeoutCertificate | None = None


class Host(Protocol):
    """The world around a replica. Links are authenticated."""

    def transmit(self, receivers: range | list[int], message: Message) -> None: ...
    def store(self, stored: Stored) -> None: ...
    def execute(self, block: Block, commands: list[int]) -> None: ...
    def announce(self, event: QuorumCertificate | TimeoutCertificate | Block) -> None:
        """The replica has acted on this certificate, or found that this block meets the commit rule."""


class Replica:
    def __init__(self, me: int, key: Key, committee: Committee, host: Host, stored: Stored | None) -> None:
        self.me, self.sign, self.committee, self.host = me, key, committee, host
        self.stored = stored or Stored()
        self.pending: dict[int, None] = {}
        """The commands that wait for a commit, oldest first."""
        self.executed: set[int] = set()
        self.votes: dict[bytes, list[Signature]] = {}
        self.timeouts: dict[int, dict[int, Timeout]] = {}
        self.execute_after(GENESIS)
        if stored is None:
            self.keep()
            self.on_new_view()

    @property
    def view(self) -> int:
        high_qc, high_tc = self.stored.high_qc, self.stored.high_tc
        return max(high_qc.view, high_tc.view if high_tc else 0) + 1

    def keep(self, **changes: object) -> None:
        """Nothing is sent before what it rests on is stored."""
        self.stored = self.stored._replace(**changes)
        self.host.store(self.stored)

    def submit(self, command: int) -> None:
        self.host.transmit(self.committee.members, Request(command))

    def receive(self, sender: int, message: Message) -> None:
        view = self.view
        match message:
            case Proposal():
                self.on_proposal(sender, message)
            case Vote():
                self.on_vote(message)
            case Timeout():
                self.on_timeout(message)
            case NewView():
                self.learn_tc(message.high_tc)
            case Request() if message.command not in self.executed:
                self.pending[message.command] = None
        if self.view > view:
            self.on_new_view()

    # Safety

    def on_proposal(self, sender: int, proposal: Proposal) -> None:
        block = proposal.block
        if sender != self.committee.leader(block.view) or not self.is_valid_qc(block.justify):
            return
        self.update(block.justify)
        self.learn_tc(proposal.high_tc)
        if block.view == self.view > self.stored.voted and self.safe_node(block):
            self.keep(voted=block.view)
            self.host.transmit([self.committee.leader(block.view + 1)], Vote(block, self.sign(("vote", block.digest))))

    def safe_node(self, block: Block) -> bool:
        locked = self.stored.locked
        return block.parent.view > locked.view or block.extends(locked)

    def on_vote(self, vote: Vote) -> None:
        block, signatures = vote.block, self.votes.setdefault(vote.block.digest, [])
        if self.committee.verifies(vote.signature, ("vote", block.digest)) and self.is_new(vote.signature, signatures):
            signatures.append(vote.signature)
            if len(signatures) == self.committee.quorum:
                self.learn_qc(QuorumCertificate(block.view, block, tuple(signatures)))

    def is_new(self, signature: Signature, signatures: list[Signature]) -> bool:
        return all(each.signer != signature.signer for each in signatures)

    def is_valid_qc(self, qc: QuorumCertificate) -> bool:
        return qc.view == qc.block.view and self.is_certified(qc)

    def is_certified(self, qc: QuorumCertificate) -> bool:
        return qc.block is GENESIS or self.committee.certifies(qc.signatures, ("vote", qc.block.digest))

    def learn_qc(self, qc: QuorumCertificate) -> None:
        if self.is_valid_qc(qc):
            self.update(qc)

    def update(self, qc: QuorumCertificate) -> None:
        """One certificate is three phases: it prepares its block, locks the parent and decides the one before."""
        before, prepared = self.stored, qc.block
        locked, decided = prepared.parent, prepared.parent.parent
        changes: dict[str, object] = {}
        if qc.view > before.high_qc.view:
            changes["high_qc"] = qc
        if locked.view > before.locked.view:
            changes["locked"] = locked
        if decided.height > before.committed.height and self.is_three_chain(decided, locked, prepared):
            changes["committed"] = decided
        if changes:
            self.host.announce(qc)
            self.keep(**changes)
        if "committed" in changes:
            self.host.announce(decided)
            self.execute_after(before.committed)

    def is_three_chain(self, first: Block, second: Block, third: Block) -> bool:
        """With no view in between, there is none in which a rival of `first` could have been certified."""
        return first.view + 1 == second.view == third.view - 1

    def execute_after(self, done: Block) -> None:
        for block in reversed(list(self.stored.committed.back_to(done.height))):
            commands = [each for each in dict.fromkeys(block.commands) if each not in self.executed]
            self.executed.update(commands)
            self.pending = {each: None for each in self.pending if each not in self.executed}
            self.host.execute(block, commands)

    # The pacemaker

    def on_new_view(self) -> None:
        stored, leader = self.stored, self.committee.leader(self.view)
        if leader == self.me:
            under_way = {each for b in stored.high_qc.block.back_to(stored.committed.height) for each in b.commands}
            block = Block(self.view, stored.high_qc, tuple(each for each in self.pending if each not in under_way))
            self.host.transmit(self.committee.members, Proposal(block, stored.high_tc))
        elif stored.high_tc and stored.high_tc.view + 1 == self.view:
            self.host.transmit([leader], NewView(stored.high_tc))

    def on_timer(self) -> None:
        """The timer repeats, and the message carries what brings others to this view. That makes up for all losses."""
        self.keep(voted=self.view)
        timeout = Timeout(self.view, self.sign(("timeout", self.view)), self.stored.high_qc, self.stored.high_tc)
        self.host.transmit(self.committee.members, timeout)

    def on_timeout(self, timeout: Timeout) -> None:
        self.learn_qc(timeout.high_qc)
        self.learn_tc(timeout.high_tc)
        if timeout.view < self.view or not self.is_valid_timeout(timeout):
            return
        timeouts = self.timeouts.setdefault(timeout.view, {})
        timeouts.setdefault(timeout.signature.signer, timeout)
        if len(timeouts) >= self.committee.quorum:
            high_qc = max((each.high_qc for each in timeouts.values()), key=lambda qc: qc.view)
            signatures = tuple(each.signature for each in timeouts.values())
            self.learn_tc(TimeoutCertificate(timeout.view, signatures, high_qc))

    def is_valid_timeout(self, timeout: Timeout) -> bool:
        is_signed = self.committee.verifies(timeout.signature, ("timeout", timeout.view))
        return is_signed and self.is_valid_qc(timeout.high_qc)

    def is_valid_tc(self, tc: TimeoutCertificate) -> bool:
        return self.committee.certifies(tc.signatures, ("timeout", tc.view)) and self.is_valid_qc(tc.high_qc)

    def learn_tc(self, tc: TimeoutCertificate | None) -> None:
        if tc and tc.view >= self.view and self.is_valid_tc(tc):
            self.learn_qc(tc.high_qc)
            self.host.announce(tc)
            self.keep(high_tc=tc)
