"""The rule that a repair keeps what the protocol is for. An empty protocol verifies too."""

import ast
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain

from counterpoint.checker.survey import Survey
from counterpoint.protocol import Protocol, Semantics, scopes
from counterpoint.protocol.semantics import private_fault
from counterpoint.protocol.source import Site
from counterpoint.protocol.steps import (
    CRASHED,
    Acquire,
    Chose,
    Decide,
    Got,
    Outcome,
    Plain,
    Receive,
    Release,
    Send,
    Work,
)
from counterpoint.repairer import repetitions
from counterpoint.repairer.repetitions import Duty, Edge, picks_a_queue
from counterpoint.repairer.scene import calls_in


class Guard:
    """Holds candidates to an original. With `queues_may_change`, `discards` and `inbox` may be added."""

    def __init__(self, semantics: Semantics, survey: Survey, *, queues_may_change: bool = False) -> None:
        self._original = original = semantics.protocol
        self._queues_may_change = queues_may_change
        self._work: dict[tuple[str, str], set[Work]] = defaultdict(set)
        for agent in original.agents:
            for step in (node.step for node in agent.nodes if isinstance(node.step, Work)):
                self._work[agent.name, step.name].add(step)
        # What each agent did before, it must still do. What the faults kept from happening, some member must do.
        self._reached = _duties(original, survey.taken, by_group=False)
        self._behind = _duties(original, _behind_faults(semantics, survey), by_group=True)
        self._repeats = repetitions.required(original, survey.taken)
        dead_ends = any(private_fault(node) and not node.edges and not node.is_end for _, node in survey.at_fault)
        unexplored = set(original.work_names) - {name for _, name in self._work}
        self._hidden_work = {name for name in unexplored if dead_ends and "{" not in name}
        self._has_dead_ends = dead_ends
        self._counts, self._reliefs = _counts(original), _reliefs(original)
        explored = {node.site[:2] for agent in original.agents for node in agent.nodes}
        self._verbatim = _verbatim(original, explored)

    def objection(self, candidate: Protocol) -> str | None:
        """What the text of a candidate changes that it may not."""
        return next(chain(self._declarations(candidate), self._steps(candidate), self._requirements(candidate)), None)

    def loss(self, candidate: Protocol, survey: Survey) -> str | None:
        """What a candidate that verifies no longer gets to."""
        for required, by_group in ((self._reached, False), (self._behind, True)):
            for who, what in sorted(required - _duties(candidate, survey.taken, by_group=by_group)):
                return f"{who} would no longer {what}"
        for who, what in sorted(self._repeats - repetitions.possible(candidate, survey.taken)):
            return f"{who} would no longer {what}"
        reached = {node.step.name for _, node, _ in survey.taken if isinstance(node.step, Work)}
        return next((f"nobody would do {name}" for name in sorted(self._hidden_work - reached)), None)

    def _declarations(self, candidate: Protocol) -> Iterator[str]:
        original = self._original
        before, after = _top_level(original), _top_level(candidate)
        for text in sorted(before.keys() - after.keys()):
            yield f"it changes the declaration `{text}`"
        declared = _bound(before.values())
        for text in sorted(after.keys() - before.keys()):
            if not isinstance(after[text], ast.Assign | ast.AnnAssign) or declared & _bound([after[text]]):
                yield f"it adds `{text}`, which may change a declaration"
        for name in sorted(declared & (_locals(candidate) - _locals(original))):
            yield f"it hides the declaration of {name} behind a variable"
        if not set(original.resources) <= set(candidate.resources):
            yield "it changes a resource"
        agents = {agent.name: agent for agent in candidate.agents}
        if agents.keys() != {agent.name for agent in original.agents}:
            yield "it adds or removes an agent"
            return
        for old in original.agents:
            new = agents[old.name]
            if new.reliable != old.reliable:
                yield f"it changes `reliable` of {old.group}"
            adds = self._queues_may_change and new.discards >= old.discards and old.inbox in (None, new.inbox)
            if (new.discards, new.inbox) != (old.discards, old.inbox) and not adds:
                yield f"it changes `discards` or `inbox` of {old.group}"

    def _steps(self, candidate: Protocol) -> Iterator[str]:
        counts = _counts(candidate)
        yield from (f"it removes a `{verb}`" for verb in sorted(self._counts - counts))
        for who, what in sorted(_reliefs(candidate) - self._reliefs):
            yield f"it adds {what} to {who}"
        if not self._has_dead_ends:
            for who, seconds in sorted(_timeouts(candidate) - _timeouts(self._original)):
                yield f"it adds a timeout of {seconds:g} seconds to {who}"
        yield from (f"it drops or changes `{text}`" for text in self._verbatim - _verbatim(candidate, set()))

    def _requirements(self, candidate: Protocol) -> Iterator[str]:
        known = {name for _, name in self._work}
        for agent in candidate.agents:
            for step in {node.step: None for node in agent.nodes if isinstance(node.step, Work)}:
                versions = self._work.get((agent.name, step.name))
                if versions and not any(self._keeps(old, candidate, step) for old in versions):
                    yield f"it weakens the requirements of {step.name}, or changes its `may_fail` or its instructions"
                elif not versions and step.name in known and not self._verbatim_has_work(agent.group):
                    yield f"it gives {step.name} to {agent.name}"

    def _verbatim_has_work(self, group: str) -> bool:
        return any(text.startswith(f"{group}: work(") for text in self._verbatim)

    def _keeps(self, old: Work, candidate: Protocol, new: Work) -> bool:
        used_before = {self._original.resources[each].name for each in old.uses}
        if not used_before <= {candidate.resources[each].name for each in new.uses}:
            return False
        pairs = (old.after, new.after), (old.excludes, new.excludes), (old.undoes, new.undoes)
        if not all(set(before) <= set(after) for before, after in pairs):
            return False
        return (old.instructions, old.may_fail) == (new.instructions, new.may_fail)


def _top_level(protocol: Protocol) -> dict[str, ast.stmt]:
    body = protocol.source.tree.body[ast.get_docstring(protocol.source.tree) is not None :]
    return {ast.unparse(node): node for node in body if not isinstance(node, ast.FunctionDef | ast.ImportFrom)}


def _functions(protocol: Protocol) -> dict[str, ast.FunctionDef]:
    return {node.name: node for node in protocol.source.tree.body if isinstance(node, ast.FunctionDef)}


def _bound(statements: Iterable[ast.stmt]) -> set[str]:
    return {name.id for name in scopes.bindings(statements)}


def _locals(protocol: Protocol) -> set[str]:
    functions = _functions(protocol).values()
    return {name for function in functions for name in (*scopes.parameters(function), *_bound(function.body))}


def _counts(protocol: Protocol) -> Counter[str]:
    """The steps that a repair may not remove."""
    return Counter(ast.unparse(call.func) for call in calls_in([protocol.source.tree], "send", "take", "put"))


def _reliefs(protocol: Protocol) -> Counter[Duty]:
    """Each agent's `put`s and timeouts, which make a wait go away. Those in a helper count at each call of it."""
    functions = _functions(protocol)

    @cache
    def of_function(name: str, in_loop: bool) -> Counter[str]:
        return of_node(functions[name], in_loop)

    def of_node(node: ast.AST, in_loop: bool) -> Counter[str]:
        found: Counter[str] = Counter()
        match node:
            case ast.Call(ast.Name(name)) if name in functions:
                found += of_function(name, in_loop)
            case ast.Call(ast.Name("put")):
                found.update(["a `put`", "a loop around a `put`"] if in_loop else ["a `put`"])
            case ast.Call(ast.Name(verb), arguments, keywords):
                if any(each.arg == "timeout" for each in keywords) or (verb == "take" and len(arguments) > 1):
                    found[f"a timeout on `{verb}`"] += 1
        for child in ast.iter_child_nodes(node):
            found += of_node(child, in_loop or isinstance(node, ast.For | ast.While))
        return found

    groups = {agent.group for agent in protocol.agents}
    return Counter({(group, what): count for group in groups for what, count in of_function(group, False).items()})


def _timeouts(protocol: Protocol) -> set[tuple[str, float]]:
    """The timeouts as they are computed, since one can come in through a variable."""
    steps = ((agent.group, node.step) for agent in protocol.agents for node in agent.nodes)
    waits = ((group, step) for group, step in steps if isinstance(step, Receive | Acquire))
    return {(group, step.timeout) for group, step in waits if step.timeout is not None}


def _verbatim(protocol: Protocol, explored: set[tuple[int, int]]) -> Counter[str]:
    """The assertions, and the work and decisions whose meaning is not known because no private state stands at them."""
    found: Counter[str] = Counter()
    for function in _functions(protocol).values():
        calls = [
            call for call in calls_in([function], "work", "decide") if (call.lineno, call.col_offset) not in explored
        ]
        asserts = [node for node in ast.walk(function) if isinstance(node, ast.Assert)]
        found.update(f"{function.name}: {ast.unparse(node)}" for node in (*calls, *asserts))
    return found


def _duties(protocol: Protocol, edges: Iterable[Edge], *, by_group: bool) -> Counter[Duty]:
    """For each duty, the number of places in the source at which it is done."""
    asserts = [node for node in ast.walk(protocol.source.tree) if isinstance(node, ast.Assert)]
    tests = {(node.lineno, node.col_offset): ast.unparse(node) for node in asserts}
    sites: set[tuple[Duty, Site]] = set()
    labels: dict[tuple[str, Site], set[str]] = defaultdict(set)
    for number, node, outcome in edges:
        agent = protocol.agents[number]
        who = agent.group if by_group else agent.name
        sites.update(((who, f"reach `{tests[site[:2]]}`"), site) for site in node.assertions.get(outcome, ()))
        match node.step, outcome:
            case Work(name), _:
                sites.add(((who, f"do {name} at each place where it did"), node.site))
            case Send(_, label), _:
                labels[who, node.site].add(label)
                sites.add(((who, "reach each of its sends"), node.site))
            case Release("put"), _:
                sites.add(((who, "reach each `put`"), node.site))
            case Acquire("take"), _:
                sites.add(((who, "reach each `take`"), node.site))
            case Decide(question), Chose(option) if not picks_a_queue(protocol, number, node):
                sites.add(((who, f"be able to answer {question!r} with {option}"), node.site))
    duties = Counter(duty for duty, _ in sites)
    for (who, _), sent in labels.items():
        duties[who, "send each label that it chooses between"] += len(sent) - 1
    return duties


def _behind_faults(semantics: Semantics, survey: Survey) -> Iterator[Edge]:
    """The edges that an agent could go on to from a node at fault, if only it got past it."""
    protocol, pending = semantics.protocol, list(survey.at_fault)
    seen = {node for _, node in pending}
    while pending:
        agent, node = pending.pop()
        open_ = [each for each in node.edges if _could_happen(semantics, agent, each)]
        mislabelled = [each for each in node.edges if isinstance(each, Got) and each.label != CRASHED]
        for outcome in open_ or mislabelled:
            yield agent, node, outcome
            if (following := protocol.agents[agent].nodes[node.edges[outcome]]) not in seen:
                seen.add(following)
                pending.append((agent, following))


def _could_happen(semantics: Semantics, agent: int, outcome: Outcome) -> bool:
    if isinstance(outcome, Got) and outcome.label == CRASHED:
        return semantics.crashes > 0 and not semantics.protocol.agents[outcome.sender].reliable
    if isinstance(outcome, Got):
        return outcome.label in semantics.protocol.channels.get((outcome.sender, agent), ())
    return outcome is not Plain.TIMED_OUT  # Whether a timeout can fire depends on the others.
