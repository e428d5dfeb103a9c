"""What the nodes of a Paxos cluster have promised, accepted, committed and executed, as their adapter notes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from counterpoint.hunter.oracles.log import LogView
from counterpoint.hunter.simulator.cluster import Cluster, Node, Operation, traits_of

Instance = int | str
Ballot = tuple[int, ...]
"""The empty one is below all others."""


class Value(NamedTuple):
    """What an instance decides."""

    command: int | str
    deps: frozenset[Instance] | None
    """`None` in a protocol that has no dependencies."""
    seq: int | None

    @classmethod
    def of(cls, note: Mapping[str, Any]) -> "Value":
        deps = note.get("deps")
        return cls(note["command"], None if deps is None else frozenset(deps), note.get("seq"))


def ballot_of(note: Mapping[str, Any]) -> Ballot:
    ballot = (note["ballot"],) if isinstance(note["ballot"], int) else tuple(note["ballot"])
    if set(map(type, ballot)) != {int}:  # Texts would be ordered too, but with "10" below "9".
        raise TypeError("a ballot is a number or a list of numbers")
    return ballot


def show_ballot(ballot: Ballot) -> str:
    return ".".join(map(str, ballot))


@dataclass(slots=True)
class _Acceptor:
    """What a node has stored, and so keeps across a restart."""

    promised: dict[Instance | None, Ballot] = field(default_factory=dict)
    """The highest for each instance. Under `None` is the one that holds for all."""
    accepted: set[Instance] = field(default_factory=set)
    committed: set[Instance] = field(default_factory=set)
    commands: set[int] = field(default_factory=set)
    """The clients' commands among those."""


class PaxosView(LogView):
    needs = frozenset({"leader"})
    counts = ("commits", "promises", "recovered_values")

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.acceptors = {node: _Acceptor() for node in cluster.nodes}
        self.committed: dict[Instance, tuple[Value, Node]] = {}
        """What was first committed in each instance, and by whom."""
        self.executed: dict[Node, list[int]] = {}
        """Since the node booted."""
        self._top_ballots: dict[Instance, Ballot] = {}
        self._has_log = "execute" not in cluster.description.observes

    def booted(self, node: Node) -> None:
        super().booted(node)
        self.executed[node] = []

    def applied(self, node: Node, index: int, command: int | str) -> None:
        super().applied(node, index, command)
        self.acceptors[node].committed.add(index)

    def restored(self, node: Node, index: int) -> None:
        super().restored(node, index)
        self.acceptors[node].committed.update(each for each in self.agreed if each <= index)

    def changed(self, node: Node, before: Mapping[str, Any]) -> None:
        self.events.append(node)

    def noted(self, node: Node, name: str, data: Any) -> None:
        acceptor, coverage = self.acceptors[node], self.cluster.coverage
        if name == "promise":
            instance = data.get("instance")
            acceptor.promised[instance] = max(ballot_of(data), acceptor.promised.get(instance, ()))
            coverage["promises"] += 1
        elif name == "accept":
            instance, ballot = data["instance"], ballot_of(data)
            acceptor.accepted.add(instance)
            if self._top_ballots.setdefault(instance, ballot) < ballot:
                self._top_ballots[instance] = ballot
                coverage["recovered_values"] += 1
        elif name == "commit":
            instance = data["instance"]
            acceptor.committed.add(instance)
            if isinstance(data["command"], int):
                acceptor.commands.add(data["command"])
            if instance not in self.committed:
                self.committed[instance] = (Value.of(data), node)
                coverage["commits"] += not self._has_log  # A log's are counted as they are applied.
        elif name == "execute":
            self.executed[node].append(self.cluster.operations[data].number)

    def describe(self, node: Node, changes: Mapping[str, Any]) -> str:
        role = {True: "leads", False: "follows", None: ""}[changes.get("leader")]
        shown = {name: value for name, value in changes.items() if name not in ("leader", "quorum", "promise_quorum")}
        return ", ".join(filter(None, [role, super().describe(node, shown)]))

    def can_progress(self) -> bool:
        nodes = self.cluster.nodes
        needed = max(node.state.get(name) or 0 for node in nodes for name in ("quorum", "promise_quorum"))
        return sum(not node.is_gone for node in nodes) >= needed

    def lagging(self, operation: Operation) -> list[Node]:
        if self._has_log:
            return super().lagging(operation)
        return [node for node in self.members(operation) if operation.number not in self.executed[node]]

    def show_command(self, command: int | str) -> str:
        operation = self.cluster.operations.get(command) if isinstance(command, int) else None
        return f"{operation.action} {command}" if operation else repr(command)[:60]

    def show_value(self, value: Value) -> str:
        deps = "" if value.deps is None else f" after {{{', '.join(sorted(map(str, value.deps)))}}}"
        return self.show_command(value.command) + deps + ("" if value.seq is None else f" with seq {value.seq}")

    def is_leader(self, node: Node) -> bool:
        """It takes itself for the leader. Where there is no such thing, every node leads its own commands."""
        return bool(node.state.get("leader", True))

    def has_promised(self, node: Node) -> bool:
        """It has promised a ballot for an instance that it has not committed, or for all."""
        return not self.acceptors[node].promised.keys() <= self.acceptors[node].committed

    def has_accepted(self, node: Node) -> bool:
        """It has accepted a value that it has not committed."""
        return not self.acceptors[node].accepted <= self.acceptors[node].committed

    def has_committed(self, node: Node) -> bool:
        """It has committed something."""
        return bool(self.acceptors[node].committed)

    def is_behind(self, node: Node) -> bool:
        """Another node has committed an instance that it has not."""
        return not all(each.committed <= self.acceptors[node].committed for each in self.acceptors.values())

    def is_blocked(self, node: Node) -> bool:
        """It has committed a command that waits for a dependency."""
        return not self._has_log and not self.acceptors[node].commands.issubset(self.executed[node])

    traits = traits_of(locals())
