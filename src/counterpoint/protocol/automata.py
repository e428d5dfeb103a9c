"""A compiled protocol: one finite automaton for each agent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from counterpoint.protocol.source import Site, Source
from counterpoint.protocol.steps import End, Outcome, Step
from counterpoint.protocol.values import ResourceKind

LANGUAGE_VERSION = 1


@dataclass(eq=False, slots=True)
class Node:
    """A private state: the agent stands at `step`. What it holds follows from its own history, so it is kept here."""

    step: Step
    site: Site
    held: tuple[int, ...]
    """Resources in ascending order, a pool once for each slot."""
    edges: dict[Outcome, int] = field(default_factory=dict)
    assertions: dict[Outcome, frozenset[Site]] = field(default_factory=dict)
    """The `assert` statements that hold on the way along an edge."""

    @property
    def is_end(self) -> bool:
        return isinstance(self.step, End)


@dataclass(frozen=True, eq=False)
class Agent:
    name: str
    group: str
    """The name of the function that declares it."""
    role: str
    discards: frozenset[str]
    inbox: int | None
    reliable: bool
    nodes: tuple[Node, ...] = field(repr=False)
    """It starts at the first, and a crash takes it to the last."""

    @property
    def crashed_place(self) -> int:
        return len(self.nodes) - 1


@dataclass(frozen=True)
class Resource:
    name: str
    kind: ResourceKind
    capacity: int
    """1 for a lock, the slots of a pool, the first count of a stock."""
    files: tuple[str, ...]


@dataclass(frozen=True)
class Goal:
    names: tuple[str, ...]
    line: int


@dataclass(frozen=True, eq=False, repr=False)
class Protocol:
    """What `load` returns, and what the checker, the repairer and the monitor share."""

    source: Source
    constants: Mapping[str, Any]
    """The values that replaced the file's own."""
    agents: tuple[Agent, ...]
    resources: tuple[Resource, ...]
    goals: tuple[Goal, ...]
    channels: Mapping[tuple[int, int], tuple[str, ...]]
    """The labels that each sender has for each receiver."""
    work_names: tuple[str, ...]
    """Every piece of work, even in code that no run can reach."""
    awaited: frozenset[str]
    """The names in an `after` or a goal. Of these, a state records which are done."""
    exclusive: frozenset[str]
    """The names in an `excludes`. Of these, a state records which ever happened."""

    def __repr__(self) -> str:
        return f"<Protocol {self.source.path}: {', '.join(agent.name for agent in self.agents)}>"
