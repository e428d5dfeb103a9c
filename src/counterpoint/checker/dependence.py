"""Which agents can affect which steps: the rules of the reduction.

An ability is something that an agent can still do from its present node, such as `("take", 3)`. Each rule names the
abilities that make another agent part of a step's stubborn set.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

from counterpoint.protocol import Agent, Node, Semantics
from counterpoint.protocol.steps import CRASHED, Acquire, Plain, Receive, Release, Send, Step, Work

Ability = tuple[str | int, ...]


def work_rivals(work: Work, awaited: frozenset[str]) -> Iterator[Ability]:
    """Only awaited names are in the state. `excludes` needs no rule: whichever comes second is at fault."""
    if work.name in awaited:
        yield from (("read", work.name), ("undo", work.name))
    yield from (("undo", name) for name in work.after)
    for name in work.undoes:
        if name in awaited:
            yield from (("do", name), ("read", name))


def send_rivals(sender: int, receiver: int) -> list[Ability]:
    """A message only disturbs a receiver that could have timed out for lack of it."""
    return [("poll", sender, receiver)]


def send_enablers(receiver: int) -> list[Ability]:
    return [("live", receiver)]


def receive_enablers(sender: int, receiver: int, label: str) -> list[Ability]:
    return [("live", sender) if label == CRASHED else ("send", sender, receiver, label)]


def acquire_rivals(resources: Iterable[int]) -> list[Ability]:
    return [("take", resource) for resource in resources]


def acquire_enablers(resource: int) -> list[Ability]:
    """Of a lock or pool that has run out, only a present holder can be the first to give some back."""
    return [("hold", resource), ("put", resource)]


def release_rivals(resources: Iterable[int]) -> list[Ability]:
    return [("try", resource) for resource in resources]


def crash_rivals(agent: int, held: Iterable[int]) -> list[Ability]:
    """A crash releases and sends. At a piece of work it also undoes, which that step's own rule covers.

    One crash can use up the budget of another, but a set is never chosen for a crash alone, so that does no harm.
    """
    return [*release_rivals(held), ("poll-crash", agent)]


def _abilities(semantics: Semantics, agent: int, step: Step) -> Iterator[Ability]:
    match step:
        case Work():
            if step.name in semantics.protocol.awaited:
                yield "do", step.name
            yield from (("read", name) for name in step.after)
            yield from (("undo", name) for name in step.undoes)
        case Send(to, label):
            yield "send", agent, to, label
        case Receive(sources, labels, timeout) if semantics.may_time_out(timeout):
            yield from (("poll", sender, agent) for sender in sources)
            yield from (("poll-crash", sender) for sender in sources if CRASHED in labels)
        case Acquire():
            yield from (("take", resource) for resource in step.resources)
            yield from (("try", resource) for resource in step.resources if semantics.may_time_out(step.timeout))
        case Release("put", stock):
            yield "put", stock


class Futures:
    """For each agent and node, a bit set of abilities. Each agent numbers its own."""

    def __init__(self, semantics: Semantics) -> None:
        self._bits: dict[Ability, dict[int, int]] = defaultdict(dict)
        self._counts = [0] * len(semantics.protocol.agents)
        self.of = [self._compute(semantics, *each) for each in enumerate(semantics.protocol.agents)]

    def size(self, agent: int) -> int:
        return self._counts[agent]

    def watches(self, abilities: Iterable[Ability]) -> dict[int, int]:
        """For each agent that ever has one of these abilities, their bits."""
        found: dict[int, int] = defaultdict(int)
        for ability in abilities:
            for agent, bit in self._bits.get(ability, {}).items():
                found[agent] |= bit
        return found

    def _mask(self, agent: int, abilities: Iterable[Ability]) -> int:
        mask = 0
        for ability in abilities:
            if agent not in self._bits[ability]:
                self._bits[ability][agent] = 1 << self._counts[agent]
                self._counts[agent] += 1
            mask |= self._bits[ability][agent]
        return mask

    def _compute(self, semantics: Semantics, number: int, agent: Agent) -> list[int]:
        steps = dict.fromkeys(node.step for node in agent.nodes)
        own = {step: self._mask(number, _abilities(semantics, number, step)) for step in steps}
        futures = [own[node.step] for node in agent.nodes]
        predecessors: list[list[int]] = [[] for _ in agent.nodes]
        for place, node in enumerate(agent.nodes):
            for target in _targets(semantics, node):
                predecessors[target].append(place)
        pending = dict.fromkeys(range(len(futures)))
        while pending:
            place, _ = pending.popitem()
            for earlier in predecessors[place]:
                if futures[place] & ~futures[earlier]:
                    futures[earlier] |= futures[place]
                    pending.setdefault(earlier)
        # These two speak of the present, so they are not passed back.
        live = self._mask(number, [("live", number)])
        return [
            future | self._mask(number, (("hold", resource) for resource in node.held)) | (0 if node.is_end else live)
            for future, node in zip(futures, agent.nodes, strict=True)
        ]


def _targets(semantics: Semantics, node: Node) -> Iterable[int]:
    if isinstance(node.step, Receive | Acquire) and not semantics.may_time_out(node.step.timeout):
        return [target for outcome, target in node.edges.items() if outcome is not Plain.TIMED_OUT]
    return node.edges.values()


def has_loop(agent: Agent) -> bool:
    """Whether an agent can come back to a node. If none can, every run ends, and no graph need be kept."""
    if all(target > place for place, node in enumerate(agent.nodes) for target in node.edges.values()):
        return False
    try:
        TopologicalSorter({place: node.edges.values() for place, node in enumerate(agent.nodes)}).prepare()
    except CycleError:
        return True
    return False
