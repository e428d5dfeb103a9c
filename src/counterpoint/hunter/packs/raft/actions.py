"""What clients and operators do to a Raft cluster."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from random import Random
from typing import Any

from counterpoint.hunter.oracles.log import COMPACT
from counterpoint.hunter.oracles.registers import register_actions
from counterpoint.hunter.packs.raft.view import RaftView
from counterpoint.hunter.simulator.cluster import Cluster, Node
from counterpoint.hunter.simulator.pack import PackAction

Candidates = Callable[[Cluster, Node], list[int]]


def _voters(cluster: Cluster, node: Node) -> list[int]:
    assert isinstance(cluster.view, RaftView)
    return cluster.view.voters(node)


def _other_members(cluster: Cluster, node: Node) -> list[int]:
    return [each for each in (*_voters(cluster, node), *node.state.get("learners", ())) if each != node.number]


def _outsiders(cluster: Cluster, node: Node) -> list[int]:
    return [each.number for each in cluster.nodes if each.number not in _voters(cluster, node)]


def _spare_voters(cluster: Cluster, node: Node) -> list[int]:
    voters = _voters(cluster, node)
    return voters if len(voters) > 1 and "voters" in node.state else []


def _spare_members(cluster: Cluster, node: Node) -> list[int]:
    return [*_spare_voters(cluster, node), *node.state.get("learners", ())]


def _operation(
    summary: str, phrase: str, *, weight: float = 0.5, counts_as: str = "", **peers: Candidates
) -> PackAction:
    """An action of an operator, with one argument for each of `peers`."""

    def draw(cluster: Cluster, node: Node, random: Random) -> dict[str, Any] | None:
        options = {name: candidates(cluster, node) for name, candidates in peers.items()}
        return {name: random.choice(each) for name, each in options.items()} if all(options.values()) else None

    def is_possible(cluster: Cluster, node: Node, args: Mapping[str, Any]) -> bool:
        return all(args[name] in candidates(cluster, node) for name, candidates in peers.items())

    action = PackAction(summary=summary, phrase=phrase, draw=draw, is_possible=is_possible, weight=weight)
    return replace(action, on="leader", is_rare=True, counts_as=counts_as)


ACTIONS = register_actions(on="leader") | {
    "compact": replace(COMPACT, on="leader"),
    "transfer": _operation("Hand leadership to `peer`.", "is asked to hand over to {peer}", peer=_other_members),
    "add": _operation("Make `peer` a voter.", "is asked to add {peer}", weight=0.8, peer=_outsiders),
    "add_learner": _operation("Make `peer` a learner.", "is asked to add {peer} as a learner", peer=_outsiders),
    "demote": _operation(
        "Make the voter `peer` a learner.", "is asked to demote {peer}", counts_as="removal", peer=_spare_voters
    ),
    "remove": _operation(
        "Take `peer` out of the cluster.", "is asked to remove {peer}", counts_as="removal", peer=_spare_members
    ),
    "swap": _operation(
        "Add `peer` and remove `old_peer` through a joint configuration.",
        "is asked to swap {old_peer} for {peer}",
        counts_as="removal",
        peer=_outsiders,
        old_peer=_voters,
    ),
    "move": _operation("Give the voter `peer` a new address.", "is asked to move {peer}", weight=0.3, peer=_voters),
    "shut_down": _operation("Stop the library by its own call, and then `halt`.", "is asked to shut down", weight=0.2),
}
