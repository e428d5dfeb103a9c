"""Turn a run into a trace: each step in words, with its effects."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from counterpoint.hunter.simulator.cluster import Cluster, StorageCall, shown
from counterpoint.hunter.simulator.effects import Record
from counterpoint.hunter.simulator.execution import Execution
from counterpoint.hunter.simulator.faults import CONDUCTS
from counterpoint.hunter.simulator.network import Message
from counterpoint.hunter.simulator.pack import kind_of
from counterpoint.hunter.simulator.steps import ON_MESSAGES, Do, Step
from counterpoint.hunter.simulator.symptoms import tail_of
from counterpoint.trace import Event, Listing, Trace

_WORLD = "network"
_REPEATS_SHOWN_MAX = 14


def narrate(execution: Execution, steps: Sequence[Step], *, is_broken: bool) -> Trace:
    """The run must have been played with `verbose`. Line n of the trace's listing says what step n did."""
    cluster = execution.cluster
    records = defaultdict(list)
    for record in execution.effects.records:
        records[record.steps].append(record)
    messages = {
        (each.sender, each.receiver, each.name): each for record in execution.effects.records for each in record.sent
    }
    positions = {step.id: position for position, step in enumerate(steps)}
    calls = {(each.node, each.name): each for record in execution.effects.records for each in record.begun}
    clocks: dict[int | None, float] = defaultdict(float)
    events, lines = [], []
    for position, step in enumerate(steps, 1):
        message, words = None, dict[str, Any]()
        if step.message and step.do in ON_MESSAGES:
            message = messages[step.sender or 0, step.node or 0, step.message]
        elif step.message:
            words["call"] = _call(calls[step.node or 0, step.message])
        for record in records[position]:
            waited, clocks[record.node.number] = record.clock - clocks[record.node.number], record.clock
            if step.do == Do.ADVANCE and not words:
                words = {"seconds": f"{waited:.3g}", "until": ", until it acts" * (waited < _longest(step))}
        outcome = (
            [] if step.do == Do.HEAL else [part for record in records[position] for part in _outcome(cluster, record)]
        )
        lines.append(" ".join("; ".join(outcome).split()))
        events.append(
            Event(
                agent=_WORLD if step.node is None else str(cluster.nodes[step.node]),
                step=step.do,
                line=position if outcome else None,
                text=_phrase(execution, step, message, words) + ("" if step.cut is None else ", and crashes midway"),
                peer=message and str(cluster.nodes[message.sender]),
                origin=positions.get(message.name.origin) if message else None,
                faulty=is_broken and position == len(steps),
                detail=(message and message.text) or None,
            )
        )
    agents = (*map(str, cluster.nodes), _WORLD)
    return Trace(agents=agents, events=tuple(events), source=Listing("effects", "\n".join(lines)))


def describe_stall(execution: Execution, healed_at: int) -> dict[str, str]:
    """By heading: what a stalled cluster is stuck in, its nodes' states, and the messages that still go round."""
    cluster, start = execution.cluster, tail_of(execution.cluster, healed_at)
    tail = [step for step in cluster.steps[start:] if step.do == Do.DELIVER]
    obstacle = cluster.view.obstacle(tail)
    states = [f"{node}: {cluster.view.describe(node, node.state) if node.is_up else 'down'}" for node in cluster.nodes]
    counts, last = Counter[tuple[Any, ...]](), dict[tuple[Any, ...], str]()
    messages = {
        (each.sender, each.receiver, each.name): each for record in execution.effects.records for each in record.sent
    }
    for record in execution.effects.records:
        if record.steps > start and (step := cluster.steps[record.steps - 1]).do == Do.DELIVER and step.message:
            message = messages[step.sender or 0, step.node or 0, step.message]
            counts[key := (step.node, step.sender, step.message.type)] += 1
            outcome = " ".join("; ".join(_outcome(cluster, record)).split()) or "nothing changes"
            what = f"{step.message.type}{message.text and f' ({message.text})'}"
            last[key] = f"{record.node} gets {what} from {cluster.nodes[message.sender]}: {outcome}"
    repeats = [f"{counts[key]:,} times, last: {last[key][:400]}" for key, _ in counts.most_common(_REPEATS_SHOWN_MAX)]
    return {
        "Stuck in": f"{obstacle.summary}." if obstacle else "",
        "The nodes at the end": "\n".join(states) + "\n",
        "What goes round in the last quarter of the wait": "\n".join(repeats or ["No message at all."]) + "\n",
    }


def _longest(wait: Step) -> float:
    """Less a rounding error."""
    return float((wait.args or {})["seconds"]) - 1e-7


def _call(call: StorageCall) -> str:
    return f"{call.name.type}{call.text and f' ({call.text})'}"


def _phrase(execution: Execution, step: Step, message: Message | None, more: dict[str, Any]) -> str:
    cluster, config = execution.cluster, execution.cluster.config
    words = defaultdict(str, {key: _named(cluster, key, value) for key, value in (step.args or {}).items()} | more)
    if message:
        words["message"] = f"{message.name.type} from {cluster.nodes[message.sender]}"
    elif step.do == Do.PARTITION:
        words["arrow"] = "→" if words["one_way"] else "↔"
    elif step.loses_writes:
        words["losing"] = f", less {words['lose']} unsynced"
    elif step.do == Do.HEAL and config.conduct in CONDUCTS:
        faulty, starved = (_named(cluster, "peers", each) for each in (config.faulty, config.starved))
        words["meanwhile"] = f"while {faulty} {CONDUCTS[config.conduct][1].format(starved=starved)}"
    elif step.do == Do.HEAL:
        words["meanwhile"] = "and waits"
    return kind_of(execution.system.pack, step.do).phrase.format_map(words)


def _named(cluster: Cluster, key: str, value: Any) -> Any:
    if key.endswith("peers"):
        return ",".join(str(cluster.nodes[each]) for each in value if each < len(cluster.nodes))
    return cluster.nodes[value] if key.endswith("peer") else value


def _outcome(cluster: Cluster, record: Record) -> Iterator[str]:
    if changes := cluster.view.describe(record.node, record.changes):
        yield changes
    for kind, *details in record.effects:
        if kind == "apply":
            yield f"applies {shown(details[1])} at {details[0]}"
        elif kind == "restore":
            yield f"restores a snapshot at {details[0]}" if details[0] else "has applied nothing"
        elif kind == "result" and (operation := cluster.operations.get(details[0])):
            yield from filter(None, [cluster.view.answer(operation, details[1], details[2] if details[2:] else None)])
        elif kind == "note":
            yield from filter(None, [cluster.view.describe_note(details[0], details[1] if details[1:] else None)])
        elif kind == "panic":
            yield f"panics: {details[0][:200]}"
        elif kind == "halt":
            yield f"stops: {''.join(map(str, details))[:200]}"
    yield from (f"begins the storage call {_call(call)}" for call in record.begun)
    receivers = defaultdict(list)
    for message in record.sent:
        receivers[f"{message.name.type} {message.text and f'({message.text})'}"].append(
            str(cluster.nodes[message.receiver])
        )
    yield from (f"sends {what} to {', '.join(names)}" for what, names in receivers.items())
    reached = {(cluster.nodes[each.receiver].identity, each.name.type) for each in record.sent}
    lost = dict.fromkeys((each[1], each[2]) for each in record.effects if each[0] == "send")
    yield from (f"its {type} to n{who} is lost" for who, type in lost if (who, type) not in reached)
