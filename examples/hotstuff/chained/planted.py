"""Published bugs, planted on purpose. Each replica leaves out one check, and has the name of its pattern in `BUGS`."""

from chained.messages import Block, QuorumCertificate, Timeout, TimeoutCertificate
from chained.replica import Replica
from chained.signatures import Signature


class GappedThreeChain(Replica):
    def is_three_chain(self, first: Block, second: Block, third: Block) -> bool:
        return second.parent is first and third.parent is second


class DuplicateVote(Replica):
    def is_new(self, signature: Signature, signatures: list[Signature]) -> bool:
        return True


class PoisonedTimeout(Replica):
    def is_valid_timeout(self, timeout: Timeout) -> bool:
        return self.committee.verifies(timeout.signature, ("timeout", timeout.view))


class RelabelledCertificate(Replica):
    def is_valid_qc(self, qc: QuorumCertificate) -> bool:
        return self.is_certified(qc)


class UnverifiedTimeoutCertificate(Replica):
    def is_valid_tc(self, tc: TimeoutCertificate) -> bool:
        return True


BUGS: dict[str, type[Replica]] = {
    "gapped_three_chain": GappedThreeChain,
    "duplicate_vote": DuplicateVote,
    "poisoned_timeout": PoisonedTimeout,
    "relabelled_certificate": RelabelledCertificate,
    "unverified_timeout_certificate": UnverifiedTimeoutCertificate,
}
