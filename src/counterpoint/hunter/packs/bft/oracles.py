"""The rules on which the safety proofs of HotStuff and PBFT rest. Only honest nodes are checked."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from counterpoint.hunter.oracles.monotonic import Monotonic
from counterpoint.hunter.packs.bft.view import Ballot, BftView
from counterpoint.hunter.simulator.cluster import Cluster, Node
from counterpoint.hunter.simulator.faults import byzantine_max
from counterpoint.hunter.simulator.oracle import Oracle


def _certificate(note: Mapping[str, Any]) -> str:
    subject = "" if note.get("block") is None else f"{note['block']} in "
    return f"a certificate for {subject}{Ballot.of(note)}"


def _kind(note: Mapping[str, Any]) -> str:
    """Many types of message carry a certificate, and one function checks it for them all."""
    return "without a block" if note.get("block") is None else "for a block"


class QuorumCertificate(Oracle[BftView]):
    """A node acts only on certificates with a quorum of distinct signers."""

    name, grade, needs = "quorum_certificate", "internal", frozenset({"certificate"})

    def noted(self, node: Node, name: str, data: Any) -> None:
        if name != "certificate":
            return
        # The least size at which any two quorums share an honest node. A library may ask for more, never for less.
        nodes = self.cluster.config.nodes
        quorum = (nodes + byzantine_max(nodes)) // 2 + 1
        members = [signer for signer in data["signers"] if 0 <= signer < nodes]
        if len(set(members)) < quorum:
            names = ", ".join(f"n{signer}" for signer in data["signers"]) or "nobody"
            summary = f"{node} accepted {_certificate(data)} signed by {names}, where a quorum is {quorum} members"
            self.report(summary, how="too_few" if len(members) < quorum else "repeated_signer", detail=_kind(data))


class TruthfulCertificate(Oracle[BftView]):
    """Each honest signer of a certificate that a node acts on did cast that vote, in that view."""

    name, grade, needs = "truthful_certificate", "internal", frozenset({"certificate", "vote"})

    def noted(self, node: Node, name: str, data: Any) -> None:
        if name != "certificate":
            return
        voters = self.view.voters.get((Ballot.of(data), data.get("block")), ())
        unsure = self.cluster.crashed_mid_step  # Perhaps between sending a vote and noting it.
        for signer in self.cluster.honest():
            if signer.number in data["signers"] and signer not in voters and signer not in unsure:
                summary = f"{node} accepted {_certificate(data)}, and its signer {signer} never cast that vote"
                self.report(summary, detail=_kind(data))


class OneVotePerView(Oracle[BftView]):
    """A node votes for at most one block in a view and phase, even across a restart."""

    name, grade, needs = "one_vote_per_view", "internal", frozenset({"vote"})

    def noted(self, node: Node, name: str, data: Any) -> None:
        if name == "vote" and (block := data.get("block")) is not None:
            ballot = Ballot.of(data)
            first, boots = self.seen.setdefault((node, ballot), (block, node.boots))
            if first != block:
                summary = f"{node} voted for {first} and then for {block} in {ballot}"
                self.report(summary, how="twice" if boots == node.boots else "forgotten")


class ViewMonotonic(Monotonic[BftView]):
    """While a node runs, its view never falls.

    It may restart in an earlier view: its stored vote and lock keep that safe.
    """

    name, needs, how = "view_monotonic", frozenset({"view"}), ""
    fell = "{node} went back from view {old} to {new}"


class LockMonotonic(Monotonic[BftView]):
    """A node's lock never moves to an earlier view, even across a restart."""

    name, needs = "lock_monotonic", frozenset({"lock"})
    fell = "{node} took its lock back from view {old} to {new}"
    forgot = "{node} was locked on view {old}, and restarted locked on view {new}"


class _Mark(NamedTuple):
    """A block that was committed, or had a quorum, in a view."""

    view: int
    block: str
    lineage: int
    node: Node


class CommitIsFinal(Oracle[BftView]):
    """No block that conflicts with a committed one has a quorum of votes in the same view or a later one.

    This is the lemma behind every chained protocol's commit rule. Such a quorum can unlock the honest nodes, so all
    that stands between it and two conflicting commits is a leader who shows it to them.
    """

    name, grade, needs = "commit_is_final", "internal", frozenset({"vote", "commit"})

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._lineages: dict[str | None, int] = {None: 0}
        """A bit for the block and one for each ancestor. A block with an ancestor that was never seen is not judged."""
        self._certified: dict[tuple[int, str], _Mark] = {}
        self._committed: dict[tuple[int, str], _Mark] = {}
        # The faulty nodes can add their votes at any time. No library asks for more than all but f.
        config = cluster.config
        self._votes_needed = config.nodes - byzantine_max(config.nodes) - len(config.faulty)

    def noted(self, node: Node, name: str, data: Any) -> None:
        if name not in ("vote", "commit") or (block := data.get("block")) is None:
            return
        lineages, key = self._lineages, (data["view"], block)
        if name == "vote" and block not in lineages and data["parent"] in lineages:
            lineages[block] = lineages[data["parent"]] | 1 << len(lineages)
        marks = self._certified if name == "vote" else self._committed
        if block not in lineages or key in marks:
            return
        if name == "commit":
            marks[key] = mark = _Mark(*key, lineages[block], node)
            for certified in self._certified.values():
                self._judge(mark, certified)
        elif len(self.view.voters[Ballot.of(data), block]) >= self._votes_needed:
            marks[key] = mark = _Mark(*key, lineages[block], node)
            for committed in self._committed.values():
                self._judge(committed, mark)

    def _judge(self, committed: _Mark, certified: _Mark) -> None:
        one, other = committed.lineage, certified.lineage
        if certified.view >= committed.view and one & other not in (one, other):
            self.report(
                f"{committed.node} committed {committed.block} of view {committed.view}, and {certified.block}, "
                f"which conflicts with it, has the votes for a certificate in view {certified.view}"
            )


RULES = (QuorumCertificate, TruthfulCertificate, OneVotePerView, ViewMonotonic, LockMonotonic, CommitIsFinal)
