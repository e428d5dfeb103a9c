"""The state of one run, and the base classes of the code that observes it."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

from counterpoint.hunter.adapter import Description
from counterpoint.hunter.simulator.network import Network
from counterpoint.hunter.simulator.steps import Config, MessageName, Step

HOOKS = ("booted", "crashed", "acted", "applied", "restored", "returned", "noted", "changed", "finished")

Grade = Literal["harm", "internal"]
"""`harm` is what a client can see. `internal` is a broken rule of the protocol, which may lead to harm."""


class StorageCall(NamedTuple):
    """A call to a node's storage that has not returned. Its writes reach the disk when it completes."""

    node: int
    name: MessageName
    id: int
    """The adapter's own number for it."""
    writes: Mapping[str, Any]
    queue: str = ""
    """Calls with the same one complete in order."""
    fallible: bool = False
    text: str = ""


@dataclass(slots=True, eq=False)
class Node:
    """One process of the cluster. Oracles read it, and never change it."""

    number: int
    identity: int
    """Who it claims to be: itself, unless it is a twin."""
    is_faulty: bool = False
    is_up: bool = False
    is_gone: bool = False
    """It has stopped for good, so not even healing restarts it."""
    state: dict[str, Any] = field(default_factory=dict)
    """What the adapter has observed since the node last booted."""
    clock: float = 0.0
    boots: int = 0
    disk: dict[str, Any] = field(default_factory=dict)
    unsynced: list[Iterable[tuple[str, Any]]] = field(default_factory=list)
    """Groups of keys with their values. A crash takes a group whole, or not at all."""
    pending: list[StorageCall] = field(default_factory=list)
    """The oldest first."""

    def __str__(self) -> str:
        return f"n{self.identity}" + ("" if self.identity == self.number else "'")

    def flush(self, *, lose: int = 0) -> None:
        """Move the unsynced writes to the disk, except for the last `lose` of them."""
        for group in self.unsynced[:-lose] if lose else self.unsynced:
            for key, value in group:
                if value is None:
                    self.disk.pop(key, None)
                else:
                    self.disk[key] = value
        self.unsynced.clear()

    def due(self) -> list[StorageCall]:
        """The pending storage calls that wait for no earlier one."""
        firsts = {call.queue: call for call in reversed(self.pending)}
        return [call for call in self.pending if not call.queue or firsts[call.queue] is call]


@dataclass(slots=True, eq=False)
class Operation:
    """A client's request. `invoked` and `returned` are ticks of one logical clock, so no two are equal."""

    number: int
    action: str
    node: Node
    args: dict[str, Any]
    invoked: int
    returned: int | None = None
    status: str = "unknown"
    value: Any = None


class Signature(NamedTuple):
    """Two violations with the same signature count as the same."""

    invariant: str
    how: str
    """One invariant can fail in several ways."""

    def __str__(self) -> str:
        return f"{self.invariant}.{self.how}" if self.how else self.invariant


class Violation(NamedTuple):
    signature: Signature
    grade: Grade
    summary: str
    steps: int
    """How many steps had been taken when it happened."""
    place: str = ""
    """For a panic, where in the library."""
    stack: str = ""
    detail: str = ""
    """What tells its bug from others, if the step at which it happened does not."""


class Anomaly(NamedTuple):
    """Something that hardly ever happens in a correct library, but is not sure to be wrong. It is never reported, and
    only groups the violations that follow it."""

    steps: int
    name: str
    summary: str
    detail: str = ""
    """By default, what its step was."""


class Obstacle(NamedTuple):
    """What keeps a healed cluster from making progress. Stalls with the same `name` and `detail` count as one bug."""

    name: str
    detail: str
    summary: str


def shown(command: int | str) -> str:
    """An applied command in words."""
    return f"request {command}" if isinstance(command, int) else repr(command[:60])


class Cluster:
    """The state of one run. `Execution` changes it. Observers read it, report violations and count coverage."""

    def __init__(self, description: Description, config: Config, view: "type[View]") -> None:
        self.description, self.config = description, config
        self.nodes = [Node(number, who, who in config.faulty) for number, who in enumerate(config.identities)]
        self.network = Network(is_lossy=description.connections or "drop" in description.faults)
        self.operations: dict[int, Operation] = {}
        self.steps: list[Step] = []
        self.crashed_mid_step: set[Node] = set()
        """The nodes that ever did. Their disks and messages may be ahead of what was observed."""
        self.violations: dict[Signature, Violation] = {}
        """The first of each signature."""
        self.is_over = False
        """A run ends at its first harm."""
        self.coverage: Counter[str] = Counter()
        self.view = view(self)

    def honest(self) -> list[Node]:
        return [node for node in self.nodes if not node.is_faulty]

    def having(self, trait: str | None) -> list[Node]:
        """The running nodes with a trait, or with `None` all running nodes."""
        if trait is None:
            return [node for node in self.nodes if node.is_up]
        has, view = self.view.traits[trait], self.view
        return [node for node in self.nodes if node.is_up and has(view, node)]

    def report(
        self, signature: Signature, grade: Grade, summary: str, place: str = "", stack: str = "", detail: str = ""
    ) -> None:
        violation = Violation(signature, grade, summary, len(self.steps), place, stack, detail)
        self.violations.setdefault(signature, violation)
        self.is_over |= grade == "harm"

    def ordered_violations(self) -> list[Violation]:
        """In order of time. Within one step, a broken internal rule comes before harm."""
        return sorted(self.violations.values(), key=lambda violation: (violation.steps, violation.grade == "harm"))


class Observer:
    """A view or an oracle. Each run has its own. Override the hooks that you need: none is called for a Byzantine
    node."""

    needs: ClassVar[frozenset[str]] = frozenset()
    """The observed fields and notes that it reads. `changed` is called only when one of these did."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    def booted(self, node: Node) -> None:
        """Before the boot's own effects."""

    def crashed(self, node: Node, mid_step: bool) -> None:
        """After a crash in mid-step, the node's disk and messages may be ahead of what was observed."""

    def acted(self, node: Node, name: str, args: Mapping[str, Any]) -> None:
        """Before the action's own effects."""

    def applied(self, node: Node, index: int, command: int | str) -> None: ...

    def restored(self, node: Node, index: int) -> None: ...

    def returned(self, operation: Operation) -> None:
        """A client heard `ok` or `failed`."""

    def noted(self, node: Node, name: str, data: Any) -> None: ...

    def changed(self, node: Node, before: Mapping[str, Any]) -> None:
        """After a step's effects. `before` has the old value of each field that changed, or `None` after a boot."""

    def finished(self) -> None:
        """The run is over. This is not called if it ended in harm."""


class View(Observer):
    """State that a pack's oracles share, the traits of nodes, and the wording of traces.

    Its hooks are called before those of the oracles.
    """

    traits: ClassVar[Mapping[str, Callable[[Any, Node], bool]]] = {}
    """The words by which a scenario selects nodes. Each maps to a method that tests a running node."""
    counts: ClassVar[tuple[str, ...]] = ()
    """What it counts in `cluster.coverage`, so that a count of 0 is shown too."""
    anomalies: Sequence[Anomaly] = ()
    triggers: ClassVar[tuple[str, ...] | None] = None
    """The types of message by which, with their replies, bugs are told apart. By default all types count."""

    @cached_property
    def voting(self) -> Sequence[Node]:
        """The nodes that decide, on which a search spends most of its moves. Set it anew when the members change."""
        return self.cluster.nodes

    @cached_property
    def events(self) -> list[Node]:
        """Add a node when its situation has changed in a way that may not last. A search looks at once, may cut that
        node off before others hear of it, and empties the list."""
        return []

    def describe(self, node: Node, changes: Mapping[str, Any]) -> str:
        """Put observed fields with their new values into a few words, for a trace."""
        return ", ".join(f"{name} {str(value)[:80]}" for name, value in changes.items())

    def obstacle(self, tail: Sequence[Step]) -> Obstacle | None:
        """At the end of a stall, whose last deliveries are `tail`. Without one, their faults tell stalls apart."""
        return None

    def describe_note(self, name: str, data: Any) -> str:
        return f"{name} {str(data)[:120]}"

    def answer(self, operation: Operation, status: str, value: Any) -> str:
        """Put what a client heard into a few words, for a trace."""
        return f"answers {operation.action} {operation.number}: {status}{'' if value is None else f', {value}'}"

    def situations(self) -> list[Sequence[Hashable]]:
        """For each node, a few rough pictures of how it stands, the roughest first. There should be some hundreds of
        each. A search goes on from the pictures that it seldom sees."""
        traits = self.traits.values()
        return [[tuple(node.is_up and has(self, node) for has in traits)] for node in self.cluster.nodes]

    def members(self, operation: Operation) -> list[Node]:
        """The running nodes that belong to the cluster, given an operation that succeeded after healing."""
        return [node for node in self.cluster.honest() if node.is_up]

    def lagging(self, operation: Operation) -> list[Node]:
        """The members that have yet to catch up with that operation."""
        return []

    def changing(self, operation: Operation) -> list[Node]:
        """The members that are half way through a change of members which must end without being asked for."""
        return []

    def leader_of(self, node: Node) -> Node | None:
        """The node whose messages keep this one's timeouts from firing."""
        return None

    def behind_leader(self) -> list[Node]:
        """The members that know less than their leader, and that it must bring up to date without a new request."""
        return []

    def can_progress(self) -> bool:
        """Whether the nodes that are not gone are sure to be a quorum. They are, unless the members can change."""
        return True


def traits_of(members: Mapping[str, Any]) -> dict[str, Callable[[Any, Node], bool]]:
    """For `traits = traits_of(locals())` at the end of a view: each method `is_NAME` or `has_NAME` is a trait."""
    return {name.partition("_")[2]: each for name, each in members.items() if name.startswith(("is_", "has_"))}
