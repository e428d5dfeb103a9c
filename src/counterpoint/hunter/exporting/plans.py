"""Replay a finding, and write down all that its test needs. That is the same for every language."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from counterpoint.errors import CounterpointError
from counterpoint.hunter.adapter.drivers import PythonDriver
from counterpoint.hunter.adapter.python.exported.values import plain
from counterpoint.hunter.exporting.rules.aiming import leads
from counterpoint.hunter.exporting.sources import check_for
from counterpoint.hunter.search.shrinking import PATIENCE
from counterpoint.hunter.simulator.cluster import Signature, Violation
from counterpoint.hunter.simulator.execution import Execution
from counterpoint.hunter.simulator.narration import narrate
from counterpoint.hunter.simulator.oracle import Progress
from counterpoint.hunter.simulator.recipes import schedule_of, taking_recipe
from counterpoint.hunter.simulator.replay import Counterexample, play
from counterpoint.hunter.simulator.steps import ON_MESSAGES, Do, Step
from counterpoint.hunter.simulator.system import System
from counterpoint.hunter.workers.parent import IsLate

Json = dict[str, Any]

_DELIVERIES_PER_ROUND = 300
_ROUNDS_PER_TIMEOUT = 8


@dataclass(frozen=True, kw_only=True)
class Plan:
    pack: str
    signature: Signature
    summary: str
    about: tuple[str, ...]
    """The paragraphs that head the test."""
    steps: tuple[tuple[Json, tuple[str, ...]], ...]
    """Each with its comments."""
    settings: Json
    healing: Json
    """For a stall: the `rounds` of steps, and their `order`. After each, all messages are delivered."""
    adapter_class: str = ""
    library: str = ""
    """These two are for an adapter in Python."""


def plan_stored(finding: Json, target: str, system: System, is_late: IsLate) -> Plan:
    """A job. Raises `CounterpointError` unless the finding comes again, and its invariant has a check."""
    schedule, signature = schedule_of(system, finding)
    if not check_for(system.pack.name, signature):
        raise CounterpointError(
            f"An exported test cannot judge {signature} of the pack {system.pack.name}, so it would prove nothing. "
            "Hand over the finding and its report, for `counterpoint replay`."
        )
    with taking_recipe():
        finished = play(system, schedule, verbose=True, patience=PATIENCE)
    if not (example := finished.examples().get(signature)):
        raise CounterpointError(f"The finding does not come again on {target}, so a test of it would prove nothing.")
    return plan_of(finished.execution, example, target)


def plan_of(execution: Execution, example: Counterexample, target: str) -> Plan:
    """`execution` has been played with `verbose`."""
    system, violation, steps = execution.system, example.violation, example.schedule.steps
    trace, states = narrate(execution, steps, is_broken=True), list(_states(execution))
    effects = trace.source.text.split("\n") if trace.source else []
    listed = [
        (_guarded(step, states[at]), (f"{step.id}. {event.agent} {event.text}", *filter(None, effects[at : at + 1])))
        for at, (step, event) in enumerate(zip(steps, trace.events, strict=True))
        if step.do != Do.HEAL
    ]
    is_stall = violation.signature.invariant == Progress.name
    healing = list(zip(execution.cluster.steps, states, strict=False))[len(listed) :] if is_stall else []
    served = _served(execution, len(listed)) if is_stall else None
    rounds = [*_rounds(system, healing), *_spare_rounds(execution, states[-1], served)] if is_stall else []
    kinds = list({repr(each): each for each in rounds}.values())
    adapter = system.driver.adapter if isinstance(system.driver, PythonDriver) else None
    return Plan(
        pack=system.pack.name,
        signature=violation.signature,
        summary=violation.summary,
        about=tuple(_about(execution, violation, target)),
        steps=tuple(listed),
        settings=_settings(execution, violation) | {"has_served": bool(served)},
        healing={"rounds": kinds, "order": [kinds.index(each) for each in rounds]},
        adapter_class=type(adapter).__name__ if adapter else "",
        library=str(adapter.library or "") if adapter else "",
    )


def _about(execution: Execution, violation: Violation, target: str) -> Iterator[str]:
    config, signature = execution.cluster.config, violation.signature
    knobs = ", ".join(f"{name}={json.dumps(value)}" for name, value in config.knobs.items())
    byzantine = ", ".join(f"n{node}" for node in config.faulty)
    yield f"On {target}, {violation.summary}."
    yield f"That breaks {signature}. {execution.system.pack.invariants.get(signature.invariant, '')}"
    yield f"The cluster has {config.nodes} node{'s' * (config.nodes > 1)}{knobs and f', with {knobs}'}."
    if byzantine:
        yield f"Byzantine: {byzantine}."
    if signature.invariant == Progress.name:
        yield "After the steps below all faults heal. Time passes and all messages arrive, until the cluster recovers."
    yield (
        "A step names a message by its type, the step that sent it, and its number among the like. The message itself "
        "is whatever the library has sent. A step that is not possible, as after a fix, is skipped. The comments say "
        "what happened when Counterpoint found this."
    )


def _settings(execution: Execution, violation: Violation) -> Json:
    system, cluster = execution.system, execution.cluster
    config, description = cluster.config, system.description
    problem, _, waited = (violation.summary * (violation.signature.invariant == Progress.name)).partition(", in ")
    return {
        "invariant": str(violation.signature),
        "pack": system.pack.name,
        "nodes": config.nodes,
        "knobs": config.knobs,
        "seed": config.seed,
        "identities": config.identities,
        "faulty": config.faulty,
        "conduct": config.conduct,
        "starved": config.starved,
        "connections": description.connections,
        "is_lossy": description.connections or "drop" in system.faults,
        "reorders": "reorder" in system.faults,
        "restarts": "restart" in system.faults,
        "apply_gaps": description.apply_gaps,
        "process_per_node": description.process == "node",
        "has_raft_log": system.pack.name == "raft",
        "observes": sorted(description.observes),
        "timers": {name: timer.seconds for name, timer in description.timers.items()},
        "requests": [name for name, action in system.pack.actions.items() if action.is_request],
        "probe": system.pack.probe,
        "waited": waited and f"in {waited}",
        "silent": [node.number for node in cluster.nodes if str(node) in problem.replace(",", " ").split()],
    }


States = Mapping[int, Json]
"""What each running node has shown."""


def _states(execution: Execution) -> Iterator[States]:
    """Before each step, and at the end."""
    states: dict[int, Json] = {}
    records = iter(execution.effects.records)
    record = next(records, None)
    for at, step in enumerate(execution.cluster.steps):
        while record and record.steps <= at:
            states = states | {record.node.number: states.get(record.node.number, {}) | record.changes}
            record = next(records, None)
        yield states
        if step.cut is not None or step.do in (Do.CRASH, Do.RESTART, Do.FORGET, Do.DIE):
            states = {node: state for node, state in states.items() if node != step.node}
    yield states


def _guarded(step: Step, states: States) -> Json:
    """An operator chooses whom to add or remove by the members of the moment."""
    fields = {key: value for key, value in step._asdict().items() if value is not None and value not in ({}, ())}
    fields = {key: list(value) if key == "message" else value for key, value in fields.items() if value is not False}
    voters = states.get(step.node or 0, {}).get("voters")
    return fields | ({"if_voters": list(voters)} if "peer" in (step.args or {}) and voters is not None else {})


def _leaders(states: States) -> list[int]:
    return [node for node, state in states.items() if leads(plain({key: state.get(key) for key in ("role", "leader")}))]


def _rounds(system: System, healing: Sequence[tuple[Step, States]]) -> Iterator[list[Json]]:
    """The steps of healing without its deliveries, which depend on what the library sends. A round ends where the
    simulator delivered, or would have if there had been a message."""
    taken: list[Json] = []
    delivered = 0
    for step, states in healing:
        if step.do in ON_MESSAGES:
            delivered += 1
            if taken or delivered % _DELIVERIES_PER_ROUND == 0:
                yield taken
                taken, delivered = [], 0
            continue
        fields = {key: value for key, value in _guarded(step, states).items() if key != "id"}
        if taken and _starts_round(system, taken, fields):
            yield taken
            taken = []
        action, leaders = system.pack.actions.get(step.do), _leaders(states)
        if step.do == system.pack.probe and action and action.on and (step.node in leaders or not leaders):
            fields["at_leader"] = True
        taken.append(fields)
    yield taken


def _starts_round(system: System, taken: list[Json], step: Json) -> bool:
    """All that is periodic happens at once, and the messages that it causes arrive before a request or a timeout."""

    def phase(step: Json) -> str:
        timer = system.description.timers.get(step["args"]["name"]) if step["do"] == Do.TIMER else None
        return "timeout" if timer and not timer.periodic else "request" if step["do"] in system.pack.actions else ""

    return step in taken or phase(step) != phase(taken[-1])


def _served(execution: Execution, healed_at: int) -> Step | None:
    """The first probe that succeeded in healing."""
    operations = execution.cluster.operations
    probes = (step for step in execution.cluster.steps[healed_at:] if step.do == execution.system.pack.probe)
    return next((step for step in probes if operations[(step.args or {})["op"]].status == "ok"), None)


def _spare_rounds(execution: Execution, states: States, served: Step | None) -> Iterator[list[Json]]:
    """Where the run kept a leader or served its probe, healing fired few timeouts or asked only once. A mended library
    may need more. These rounds add them, for as long as it has no leader or has served no probe."""
    timers, clock = execution.system.description.timers, execution.system.description.clock
    nodes, op = sorted(states), max(execution.cluster.operations, default=0)

    def fired(nodes: Sequence[int], *, periodic: bool) -> list[Json]:
        names = [name for name, timer in timers.items() if timer.periodic == periodic]
        return [{"do": Do.TIMER, "node": node, "args": {"name": name}} for name in names for node in nodes]

    waits = [{"do": Do.ADVANCE, "node": node, "args": {"seconds": clock.tick}} for node in nodes] if clock else []
    for number, node in enumerate(3 * nodes if served or _leaders(states) else (), 1):
        if _leaders(states):
            yield [step | {"if_leaderless": True} for step in fired([node], periodic=False)]
        if served:
            args = {**(served.args or {}), "op": op + number}
            yield [{"do": served.do, "node": node, "args": args, "at_leader": True, "if_unserved": True}]
        yield from [fired(nodes, periodic=True) + waits] * _ROUNDS_PER_TIMEOUT
