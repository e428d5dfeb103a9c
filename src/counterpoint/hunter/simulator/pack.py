"""The fields of a pack: what the simulator must know of one family of systems."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from counterpoint.hunter.simulator.cluster import Cluster, Node, View
from counterpoint.hunter.simulator.oracle import Oracle
from counterpoint.hunter.simulator.steps import STEP_KINDS, StepKind


@dataclass(frozen=True, kw_only=True)
class PackAction:
    """Something that a client or an operator does at a node."""

    summary: str
    phrase: str
    """For a trace, with arguments in braces: "is asked to read {key}"."""
    draw: Callable[[Cluster, Node, Random], dict[str, Any] | None] = lambda cluster, node, random: {}
    """Its arguments at random, or `None` if it makes no sense now."""
    is_possible: Callable[[Cluster, Node, Mapping[str, Any]], bool] = lambda cluster, node, args: True
    """Whether these arguments still make sense. Shrinking and scenarios bring ones that `draw` would not."""
    weight: float = 1.0
    """How often it is drawn, against 4 for a periodic timer."""
    on: str | None = None
    """The trait of the nodes where it matters most."""
    is_request: bool = False
    """A request gets a number, as the argument `op`, and the adapter gives its result."""
    is_rare: bool = False
    """Only some runs use a rare action, and a finding says when it needs one."""
    is_independent: bool = False
    """It makes sense at any running node, whatever has happened there. A search then takes it faster."""
    plural: str = ""
    """What a hunt's coverage calls it. By default, its name with an s."""
    leaves_behind: bool = False
    """A node that has missed what came before must then catch up in another way. A search does it while one is away."""
    counts_as: str = ""
    """Actions with the same word here bring about the same bugs, so a finding needs that word and not one of them."""


@dataclass(frozen=True, kw_only=True)
class Pack:
    """All that is known of one family of systems. One without oracles serves native tests alone."""

    name: str
    version: int = 1
    summary: str
    guidance: str
    """What someone who looks for such bugs should know."""
    faults: Mapping[str, str]
    """The fault model: each fault that it allows, with a sentence."""
    tolerated: Callable[[int], int] = lambda nodes: (nodes - 1) // 2
    """How many of so many nodes may be Byzantine, or stop for good."""
    oracles: tuple[type[Oracle[Any]], ...] = ()
    """If two fail in one step, the one listed first counts as the first violation."""
    promises: Mapping[str, str] = field(default_factory=dict)
    """Invariants that have no oracle, each with its statement. A native test can still assert them."""
    view: type[View] = View
    actions: Mapping[str, PackAction] = field(default_factory=dict)
    probe: str | None = None
    """The request that must succeed once the faults have healed."""
    other_probes: tuple[str, ...] = ()
    """The requests that must then succeed at some member too, if the adapter has them."""
    growth: tuple[str, ...] = ()
    """The actions that add `peer` to the members, the first as a voter. For a cluster that has shrunk."""
    messages: tuple[str, ...] = ()
    """The types that adapters should give to messages, so that a scenario fits every library."""
    rare_messages: tuple[str, ...] = ()
    """Those that few runs have, and that change much. A search often lets them straggle."""
    observations: Mapping[str, str] = field(default_factory=dict)
    """Each field and note that adapters can give, with its shape and meaning."""
    setup: str = ""
    """What every run starts from, for reports."""
    patterns: Path | None = None
    """A folder of scenarios, one for each known pattern of bug."""
    run_lengths: tuple[int, ...] = (60, 150, 300, 500)

    @property
    def invariants(self) -> dict[str, str]:
        return {oracle.name: oracle.statement() for oracle in self.oracles} | dict(self.promises)


def kind_of(pack: Pack, do: str) -> StepKind | PackAction:
    return STEP_KINDS.get(do) or pack.actions[do]
