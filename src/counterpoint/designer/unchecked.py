"""What "verified" does not cover: the parts of a task and of its protocol about which no requirement says anything."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from counterpoint.designer.statements import tasks_added
from counterpoint.designer.topology import Topology, flat_name
from counterpoint.graphs import reachable
from counterpoint.protocol import Protocol
from counterpoint.protocol.narration import listing
from counterpoint.protocol.steps import Decide, Work


def not_checked(topology: Topology, protocol: Protocol | None = None) -> tuple[str, ...]:
    """What the topology's author has listed, what its requirements leave open, and what the protocol adds to it."""
    # Version 1 had only its assumptions in which to keep a requirement that no field could state.
    listed = [f"Assumed: {each}" for each in topology.assumptions] if topology.version == 1 else topology.not_checked
    return tuple(dict.fromkeys([*listed, *_left_open(topology), *(_added(protocol, topology) if protocol else ())]))


def _all(names: Iterable[str], conjunction: str = "and") -> str:
    return listing(dict.fromkeys(names), conjunction, words_max=None)


def _left_open(topology: Topology) -> Iterator[str]:
    goals = [*topology.goals, *(goal for board in topology.boards for goal in board.goals)]
    ruled = {each.when for each in topology.outcomes}.union(*goals, *(task.after for task in topology.tasks))
    for decision in topology.decisions:
        if not decision.name:
            yield f'What follows each answer to "{decision.question}"'
        elif facts := [fact for fact in decision.facts if fact not in ruled]:
            yield f"What follows {_all(facts, 'or')}."
    owed = set[str]().union(*goals, *(each.then for each in topology.outcomes))
    owed = owed.union(*(task.after for task in topology.tasks), *(work.based_on for work in topology.work))
    if names := [work.name for work in topology.work if owed.isdisjoint([work.name, *work.facts])]:
        yield f"In which runs {_all(names, 'or')} is done. No goal, outcome or `after` asks for it."
    yield from _bans_that_may_come_late(topology)
    risky = [work for work in topology.work if work.may_fail]
    if names := [work.name for work in risky if ruled.isdisjoint([work.name, *work.facts])]:
        yield f"What follows a failure of {_all(names, 'or')}."
    banned = {(each.when, name) for each in topology.outcomes for name in each.never}
    if names := [w.name for w in risky if not (w.at_most or w.repeats or (w.facts[0], w.name) in banned)]:
        yield f"How often {_all(names, 'or')} is tried."
    if any(not channel.notices for channel in topology.channels):
        yield "When each message is sent, and under which label, beyond what the other requirements need."
    if topology.goals and any(agent.service for agent in topology.agents):
        yield "The goals, in a run whose services never come to a standstill."


def _bans_that_may_come_late(topology: Topology) -> Iterator[str]:
    """A `never` holds only from the answer on, so without an `after` the work may be over before the question.
    Where every answer bans it, that is what the topology asks for."""
    after: dict[str, list[str]] = defaultdict(list)
    for task in topology.tasks:
        for name in (task.name, *task.facts):
            after[name or ""] += task.after
    repeated = {work.name for work in topology.work if work.repeats}  # There a ban ends the loop.
    for decision in topology.decisions:
        bans = [(each.when, name) for each in topology.outcomes if each.when in decision.facts for name in each.never]
        banned = (n for _, n in bans if n not in repeated and any((fact, n) not in bans for fact in decision.facts))
        if names := [name for name in banned if reachable([name], after.__getitem__).keys().isdisjoint(decision.facts)]:
            yield f"That {decision.name} is decided before {_all(names)}. A `never` holds only from the answer on."


def _added(protocol: Protocol, topology: Topology) -> Iterator[str]:
    added = list(tasks_added(protocol, topology))
    if names := [step.name for _, step in added if isinstance(step, Work)]:
        yield f"The protocol adds work of its own: {_all(names)}."
    questions = (step.question for _, step in added if isinstance(step, Decide))
    yield from (f'The protocol adds a decision of its own: "{each}"' for each in questions)
    listeners = {channel.receiver for channel in topology.channels if channel.notices}
    for each in protocol.agents:
        if each.discards and flat_name(each.name) not in listeners:
            yield f"The protocol lets {each.group} leave {_all(sorted(each.discards))} unread."
