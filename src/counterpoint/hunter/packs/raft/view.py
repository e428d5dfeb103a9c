"""What the nodes of a Raft cluster hold, as far as their adapter shows it."""

from collections.abc import Hashable, Mapping, Sequence, Set
from math import inf
from typing import Any, NamedTuple

from counterpoint.hunter.oracles.log import LogView
from counterpoint.hunter.packs.raft import diagnosis
from counterpoint.hunter.packs.raft.logs import Log, is_change
from counterpoint.hunter.packs.raft.situations import situations
from counterpoint.hunter.simulator.cluster import Anomaly, Cluster, Node, Obstacle, Operation, traits_of
from counterpoint.hunter.simulator.steps import Step

Before = Mapping[str, Any]
"""The old value of each field that has changed."""


class _Former(NamedTuple):
    """Voters that a node has given up, with the highest term and index that any node had shown by then.

    Its own would not do: it may apply a change while its term and its entries are still being stored. But a majority
    has stored whatever it was elected in or has committed, and has shown that unless it crashed in mid-step.
    """

    halves: tuple[Sequence[int], ...] | None
    """Two in a joint configuration. `None` for those between two changes in one step, which were never shown."""
    term: float
    last: float


def _halves(voters: Sequence[int], outgoing: Sequence[int] | None) -> tuple[Sequence[int], ...]:
    return (voters, outgoing) if outgoing else (voters,)


class RaftView(LogView):
    needs = frozenset({"term", "role", "log", "voters", "configured"})
    triggers = ("vote", "pre_vote", "append", "heartbeat", "snapshot", "timeout_now", "read")
    counts = ("elections", "commits", "snapshots")

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.logs = {node: Log() for node in cluster.nodes}
        self.anomalies = anomalies = list[Anomaly]()
        self._dropped = diagnosis.DroppedEntries(cluster, self.logs, anomalies)
        self.moved: set[int] = set()
        """The nodes that anyone has asked to add or remove."""
        self.electorates: set[frozenset[int]] = set()
        """Each set of voters that any node has shown."""
        self._former: dict[Node, list[_Former]] = {node: [] for node in cluster.nodes}
        self._is_midway: dict[Node, bool] = {}
        """In a storage call, a node may show the index of a change and not yet its voters."""
        self._top_term: float = 0
        self._top_index: float = 0

    def booted(self, node: Node) -> None:
        super().booted(node)
        self.logs[node] = Log()

    def crashed(self, node: Node, mid_step: bool) -> None:
        self._dropped.crashed(node, mid_step)
        if mid_step:
            self._top_term = self._top_index = inf

    def restored(self, node: Node, index: int) -> None:
        super().restored(node, index)
        self.cluster.coverage["snapshots"] += bool(node.state)
        if index:
            self._dropped.have_snapshots.add(node)
        self.events.append(node)

    def acted(self, node: Node, name: str, args: Mapping[str, Any]) -> None:
        if name in ("add", "remove", "add_learner", "demote", "swap"):
            self.moved.update(value for key, value in args.items() if key.endswith("peer"))
        if "peer" in args:
            self.events.extend((node, self.cluster.nodes[args["peer"]]))

    def changed(self, node: Node, before: Before) -> None:
        if "log" in before:
            first, start, entries = node.state["log"]
            if before["log"] is None or start + len(entries) <= self.logs[node].last:
                committed = before.get("commit", node.state.get("commit")) or 0
                self._dropped.updating(node, first, start + len(entries) - 1, committed)
            if self.logs[node].first != first:
                self.events.append(node)
            self.logs[node].update(first, start, entries)
            self._top_index = max(self._top_index, start + len(entries) - 1)
        if "term" in before:
            self._top_term = max(self._top_term, node.state["term"])
        is_standing = ("role" in before or "term" in before) and not self.is_follower(node)
        if is_standing or "voters" in before or before.get("role") == "leader":
            self.events.append(node)
        if ("voters" in before or "outgoing" in before) and (old := {**node.state, **before}).get("voters"):
            halves = _halves(old["voters"], old.get("outgoing"))
            self._former[node].append(_Former(halves, self._top_term, self._top_index))
        if before.get("configured") is not None and self._skips_a_change(node, before["configured"]):
            self._former[node].append(_Former(None, self._top_term, self._top_index))
        if "configured" in before or "voters" in before:
            self._is_midway[node] = bool(node.pending) and "voters" not in before
        if "voters" in before and node.state["voters"]:
            self.electorates.add(voters := frozenset(node.state["voters"]))
            if all(each.state.get("commit", 0) <= node.state.get("commit", 0) for each in self.cluster.nodes):
                self.voting = [each for each in self.cluster.nodes if each.number in voters] or self.voting
        if "role" in before and self.is_leader(node):
            self.cluster.coverage["elections"] += 1
            self._dropped.leaders[node.state.get("term", 0)] = node

    def _skips_a_change(self, node: Node, old: int) -> bool:
        between = map(self.logs[node].at, range(old + 1, node.state["configured"]))
        return self._is_midway[node] or any(entry is None or is_change(entry[1]) for entry in between)

    def obstacle(self, tail: Sequence[Step]) -> Obstacle | None:
        return diagnosis.obstacle(self.cluster, self.logs, tail)

    def describe(self, node: Node, changes: Mapping[str, Any]) -> str:
        shown = {name: value for name, value in changes.items() if name not in ("role", "log") and value is not None}
        if "vote" in shown:
            shown["vote"] = f"n{shown['vote']}"
        if "log" in changes:
            first, start, entries = changes["log"]
            shown["log"] = f"{first}..{start + len(entries) - 1}"
        for name in shown.keys() & {"match", "next"}:
            shown[name] = "/".join("-" if index is None else str(index) for index in shown[name])
        return ", ".join(filter(None, [changes.get("role"), super().describe(node, shown)]))

    def describe_note(self, name: str, data: Any) -> str:
        return "" if name == "leads" or (name, data) == ("altered", None) else super().describe_note(name, data)

    def voters(self, node: Node) -> list[int]:
        voters: list[int] = node.state.get("voters", [each.number for each in self.cluster.nodes])
        return voters

    def make_majority(self, node: Node, backers: Set[int], *, term: int = 0, index: int = 0) -> bool:
        """Whether they do, of any voters that the node has had since that term and index. Libraries differ on when a
        change of members takes effect."""
        if node.state.get("own_quorums"):
            return True
        former = (each.halves for each in self._former[node] if each.term >= term and each.last >= index)
        return any(
            halves is None or all(2 * len(backers & set(each)) > len(each) for each in halves)
            for halves in (_halves(self.voters(node), node.state.get("outgoing")), *former)
        )

    def members(self, operation: Operation) -> list[Node]:
        """Those on whom the nodes that have applied the most agree."""
        running = super().members(operation)
        ahead = max(self.reached.get(node, 0) for node in running)
        foremost = [node for node in running if self.reached.get(node, 0) == ahead]
        listed = [{*self.voters(each), *each.state.get("learners", ())} for each in foremost]
        return [node for node in running if all(node.number in each for each in listed)]

    def changing(self, operation: Operation) -> list[Node]:
        return [node for node in self.members(operation) if node.state.get("leaving")]

    def leader_of(self, node: Node) -> Node | None:
        leaders = (each for each in self.cluster.having("leader") if each.number in self.voters(each))
        leader = next((each for each in leaders if each.state.get("term", -1) == node.state.get("term")), None)
        return leader if self.is_follower(node) else None

    def behind_leader(self) -> list[Node]:
        """A snapshot counts, though some libraries leave their commit index below it."""
        return [
            node
            for node in self.cluster.having("follower")
            if (leader := self.leader_of(node))
            and max(node.state.get("commit", 0), self.reached.get(node, 0)) < leader.state.get("commit", 0)
            and node.number in (*self.voters(leader), *leader.state.get("learners", ()))
        ]

    def can_progress(self) -> bool:
        """Which voters count depends on what commits, so a majority must be left of all that there ever were."""
        gone = {node.number for node in self.cluster.nodes if node.is_gone}
        if gone and not self.electorates and any("voters" in node.state for node in self.cluster.nodes):
            return False  # Any of them may have been the only voter.
        needed = (each for node in self.cluster.nodes for each in node.state.get("needed") or ())
        has_majorities = all(2 * len(voters & gone) < len(voters) for voters in self.electorates)
        electorates = self.electorates or [frozenset(range(len(self.cluster.nodes)))]
        groups = (voters.intersection(each) for each in needed for voters in electorates)
        return has_majorities and not any(group and group <= gone for group in groups)

    def situations(self) -> list[Sequence[Hashable]]:
        return situations(self, self.logs, self.voters)

    def is_leader(self, node: Node) -> bool:
        return bool(node.state.get("role") == "leader")

    def is_candidate(self, node: Node) -> bool:
        return bool(node.state.get("role") == "candidate")

    def is_follower(self, node: Node) -> bool:
        return bool(node.state.get("role") == "follower")

    def has_top_term(self, node: Node) -> bool:
        """No node has a higher term."""
        return all(each.state.get("term", 0) <= node.state.get("term", 0) for each in self.cluster.nodes)

    def has_voted(self, node: Node) -> bool:
        """It has voted for another node in its term."""
        return node.state.get("vote") not in (None, node.number)

    def has_uncommitted(self, node: Node) -> bool:
        """Its log goes beyond its commit index."""
        return bool(self.logs[node].last > node.state.get("commit", 0))

    def is_settled(self, node: Node) -> bool:
        """All its log is committed, and ends in its own term."""
        if "log" not in node.state:
            return bool(node.state.get("commit", 1))
        last = self.logs[node].at(self.logs[node].last)
        return last is not None and last[0] == node.state.get("term") and not self.has_uncommitted(node)

    def is_behind(self, node: Node) -> bool:
        """Another node's log is longer."""
        return any(log.last > self.logs[node].last for log in self.logs.values())

    def has_compacted(self, node: Node) -> bool:
        """Its log begins later than another's."""
        return self.logs[node].first > min(log.first for log in self.logs.values())

    def is_stranded(self, node: Node) -> bool:
        """Another node has compacted the entry that it needs next."""
        return any(log.first > self.logs[node].last + 1 for log in self.logs.values())

    def is_voter(self, node: Node) -> bool:
        """It is a voter, says the node that has committed the most."""
        newest = max(self.cluster.nodes, key=lambda each: each.state.get("commit", 0))
        return node.number in self.voters(newest)

    def is_joint(self, node: Node) -> bool:
        """It is in a joint configuration."""
        return bool(node.state.get("joint"))

    traits = traits_of(locals())
