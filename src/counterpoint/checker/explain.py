"""Replay a counterexample, and say in a sentence what went wrong."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from counterpoint.checker.minimise import Replay, replay, shows
from counterpoint.checker.results import Counterexample
from counterpoint.protocol import Kind, Semantics
from counterpoint.protocol.narration import agent_names, awaited, describe, listing, narrate, resource_names
from counterpoint.protocol.steps import CRASHED, Acquire, Failure, Plain, Receive, Release, Send, Work
from counterpoint.trace import Event, Listing, Trace, Violation

_CLAUSES_MAX = 8


def explain(semantics: Semantics, found: Counterexample) -> Violation:
    moves, protocol = found.moves + found.loop, semantics.protocol
    run = replay(semantics, moves)
    assert run and shows(semantics, found, run.last), "The counterexample does not replay."
    ending = _Ending(semantics, found, run, narrate(semantics, moves))
    events, waiting = ending.events, []
    if found.agent is not None:
        node = semantics.node(run.last, found.agent)
        text = describe(protocol, node.step, Plain.DONE)
        events = [*events, replace(ending.standing(found.agent, text), faulty=True)]
    elif found.kind in (Kind.DEADLOCK, Kind.LIVELOCK):
        for agent in ending.stuck():
            step = semantics.node(run.last, agent).step
            waiting.append(ending.standing(agent, f"waits for {awaited(protocol, step)}"))
    elif found.kind is Kind.UNREAD_MESSAGE:
        unread = ending.unread_sendings()
        events = [replace(event, faulty=True) if at in unread else event for at, event in enumerate(events)]
    trace = Trace(
        agents=tuple(agent.name for agent in protocol.agents),
        events=tuple(events),
        loop_start=len(found.moves) if found.loop else None,
        waiting=tuple(waiting),
        source=Listing(protocol.source.path, protocol.source.text),
    )
    culprits = [*(event for event in events if event.faulty), *waiting, *events[len(found.moves) :]]
    line = semantics.goals_missed(run.last)[0].line if found.kind is Kind.SKIPPED else culprits[0].line
    return Violation(kind=found.kind.value, cause=ending.cause(), trace=trace, line=line)


class _Ending:
    def __init__(self, semantics: Semantics, found: Counterexample, run: Replay, events: list[Event]) -> None:
        self.events = events
        self._semantics, self._protocol = semantics, semantics.protocol
        self._found, self._nodes, self._last = found, run.nodes, run.last
        self._agents = range(len(self._last.places))

    def _name(self, agent: int) -> str:
        return self._protocol.agents[agent].name

    def standing(self, agent: int, text: str) -> Event:
        node = self._semantics.node(self._last, agent)
        line = node.site.line
        if node.is_end:  # The end of a function has no line of its own that would help.
            line = next(event.line or line for event in reversed(self.events) if event.agent == self._name(agent))
        return Event(agent=self._name(agent), step=node.step.verb, line=line, text=text)

    def stuck(self) -> list[int]:
        """The agents that wait all through the end of the run."""
        ending = list(accumulate(self._found.loop, self._semantics.apply, initial=self._last))
        return [
            agent
            for agent in self._agents
            if isinstance(self._semantics.node(self._last, agent).step, Send | Receive | Acquire)
            and not any(self._semantics.outcomes(state, agent) for state in ending)
        ]

    def unread_sendings(self) -> set[int]:
        unread: set[int] = set()
        for (sender, receiver), label in set(self._semantics.unread(self._last)):
            between = (self._name(sender), "send", self._name(receiver))
            sendings = [at for at, event in enumerate(self.events) if (event.agent, event.step, event.peer) == between]
            left = sendings[-len(self._last.queue(sender, receiver)) :]
            unread.update(at for at in left if self.events[at].label == label)
        return unread

    def cause(self) -> str:
        kind, agent, semantics = self._found.kind, self._found.agent, self._semantics
        if agent is not None:
            return f"{self._name(agent)} {self._fault_of(agent)}."
        if kind is Kind.DEADLOCK:
            return _sentence([self._wait(each) for each in self.stuck()])
        if kind is Kind.UNREAD_MESSAGE:
            return _sentence(
                [
                    f"{self._name(receiver)} has finished without reading {label} from {self._name(sender)}"
                    for (sender, receiver), label in dict.fromkeys(semantics.unread(self._last))
                ]
            )
        if kind is Kind.SKIPPED:
            names = semantics.goals_missed(self._last)[0].names
            missed = f"{names[0]} is not done" if len(names) == 1 else f"none of {listing(names)} is done"
            reasons = [reason for name in names if (reason := self._why_not_done(name))]
            return f"All agents have finished, and {missed}{f': {reasons[0]}' if reasons else ''}."
        looping = agent_names(self._protocol, sorted({move.agent for move in self._found.loop}))
        if kind is Kind.ENDLESS:
            return f"{looping} can repeat the loop for ever: nothing limits the number of rounds."
        return _sentence([*map(self._wait, self.stuck()), f"{looping} can only go on for ever, and no run finishes"])

    def _fault_of(self, agent: int) -> str:
        node, protocol = self._semantics.node(self._last, agent), self._protocol
        match step := node.step:
            case Failure(message):
                return f"fails with {message}"
            case Release(_, resource):
                holders = [each for each in self._holders(resource) if protocol.resources[resource].kind == "lock"]
                holder = f" ({self._name(holders[0])} does)" if holders else ""
                return f"releases {protocol.resources[resource].name}, which it does not hold{holder}"
            case Work() if self._found.kind is Kind.UNGUARDED_WORK:
                missing = resource_names(protocol, (each for each in step.uses if each not in node.held))
                return f"does {step.name} without holding {missing}"
            case Work() if self._found.kind is Kind.ORDER:
                missing = next(name for name in step.after if name not in self._last.done)
                reason = self._why_not_done(missing) or f"nobody has done {missing} yet"
                return f"does {step.name}, which must come after {missing}, but {reason}"
            case Work():
                for other, work, outcome in self._work_so_far():
                    if outcome is not Plain.FAILED and (work.name in step.excludes or step.name in work.excludes):
                        did = "may have done" if outcome is Plain.CRASHED else "has done"
                        clash = "it may happen only once" if work.name == step.name else "the two exclude each other"
                        return f"does {step.name} after {self._name(other)} {did} {work.name}, and {clash}"
        return f"finishes while it holds {resource_names(protocol, node.held)}"

    def _work_so_far(self) -> Iterator[tuple[int, Work, object]]:
        """The work of the run, latest first."""
        for node, move in reversed(list(zip(self._nodes, self._found.moves, strict=False))):
            if isinstance(step := node.step, Work):
                yield move.agent, step, move.outcome

    def _why_not_done(self, name: str) -> str | None:
        for agent, work, outcome in self._work_so_far():
            if work.name == name:
                return f"{self._name(agent)} {'crashed during' if outcome is Plain.CRASHED else 'failed at'} {name}"
            if name in work.undoes:
                return f"{self._name(agent)}'s {work.name} has made {name} stale"
        return None

    def _holders(self, resource: int) -> list[int]:
        return [agent for agent in self._agents if resource in self._semantics.node(self._last, agent).held]

    def _wait(self, agent: int) -> str:
        node, protocol, name = self._semantics.node(self._last, agent), self._protocol, self._name(agent)
        subject = f"{name} holds {resource_names(protocol, node.held)} and" if node.held else name
        match step := node.step:
            case Send(to, label):
                queued = listing(dict.fromkeys(self._last.queue(agent, to)))
                return (
                    f"{subject} cannot send {label}, because the inbox of {self._name(to)} is full of unread {queued}"
                )
            case Receive():
                return self._wait_for_message(agent, subject, step)
        assert isinstance(step, Acquire)
        if not step.alternatives:
            return f"{subject} waits for {awaited(protocol, step)}"
        missing = [self._shortage(agent, resource) for resource in step.resources if not self._last.free[resource]]
        return f"{subject} waits for {(', or for ' if step.verb == 'acquire_any' else ', and for ').join(missing[:3])}"

    def _shortage(self, agent: int, resource: int) -> str:
        name, holders = self._protocol.resources[resource].name, self._holders(resource)
        if not holders:
            return f"{name}, which has run out"
        if holders == [agent]:
            return f"{name}, which it holds itself"
        return f"{name}, which {agent_names(self._protocol, holders)} {'holds' if len(holders) == 1 else 'hold'}"

    def _wait_for_message(self, agent: int, subject: str, step: Receive) -> str:
        semantics, waits = self._semantics, f"{subject} waits for {awaited(self._protocol, step)}"
        for sender in step.sources:
            if (unread := semantics.readable(self._last, sender, agent)) and unread[0] != CRASHED:
                return f"{waits}, but the next message from {self._name(sender)} is {unread[0]}"
        if not step.sources or not all(semantics.node(self._last, sender).is_end for sender in step.sources):
            return waits
        ends = []
        for verb, crashed in (("finished", False), ("crashed", True)):
            if ended := [each for each in step.sources if semantics.has_crashed(self._last, each) == crashed]:
                ends.append(f"{agent_names(self._protocol, ended)} {'has' if len(ended) == 1 else 'have'} {verb}")
        return (
            f"{' and '.join(ends)}, so {self._name(agent)} will never get {listing(step.labels, 'or') or 'a message'}"
        )


def _sentence(clauses: list[str]) -> str:
    if len(clauses) > _CLAUSES_MAX:
        clauses = [*clauses[: _CLAUSES_MAX - 2], f"{len(clauses) - _CLAUSES_MAX + 1} more like these", clauses[-1]]
    return "; ".join(clauses) + "."
