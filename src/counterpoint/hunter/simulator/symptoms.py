"""Say what went wrong in a run, in words that do not depend on its seed, its nodes or its indexes."""

from collections.abc import Sequence
from typing import NamedTuple

from counterpoint.hunter.simulator.cluster import Cluster, Violation
from counterpoint.hunter.simulator.oracle import NoPanic, Progress
from counterpoint.hunter.simulator.steps import ON_MESSAGES, Do

_TAIL_SHARE = 4
"""A cluster is taken to be stuck in the last of so many parts of healing."""
BY_ITSELF = "by itself"
"""The detail of what happened at a timer, at a request, or at a message that only passes one on. Also at the end of a
storage call, since a race across one shows with whatever message began it."""


class Symptom(NamedTuple):
    """A violation or an anomaly, with what tells its bug from others that show as the same."""

    name: str
    detail: str = ""
    """For an internal rule or an anomaly, the message or the restart at which it happened. For a panic, the function.
    For a stall, what the pack says that the cluster is stuck in. Other harm comes long after its bug, and has none."""

    def __str__(self) -> str:
        return f"{self.name} {self.detail}".strip()

    def may_be(self, other: "Symptom") -> bool:
        """What a node does by itself may be the work that a message of any type has left to it."""
        return self == other or (self.name == other.name and self.detail == BY_ITSELF)


def symptoms_of(cluster: Cluster, violations: Sequence[Violation], healed_at: int) -> tuple[Symptom, ...]:
    """Those of a run up to the last of these violations, in order and once each. Healing began after `healed_at` steps.

    Anomalies count only before the first violation, and for a stall only before healing, which repeats much.
    """
    end = min(violations[0].steps, healed_at) if _is_stall(violations[0]) else violations[0].steps
    early = sorted(each for each in cluster.view.anomalies if each.steps <= end)
    found = [Symptom(each.name, each.detail or _trigger(cluster, each.steps)) for each in early]
    return tuple(dict.fromkeys([*found, *(_symptom(cluster, each, healed_at) for each in violations)]))


def tail_of(cluster: Cluster, healed_at: int) -> int:
    """How many steps of a stalled run came before the part in which it is taken to be stuck."""
    return len(cluster.steps) - (len(cluster.steps) - healed_at) // _TAIL_SHARE


def _is_stall(violation: Violation) -> bool:
    return violation.signature.invariant == Progress.name


def _symptom(cluster: Cluster, violation: Violation, healed_at: int) -> Symptom:
    name = str(violation.signature)
    if _is_stall(violation):
        tail = [step for step in cluster.steps[tail_of(cluster, healed_at) :] if step.do == Do.DELIVER]
        if obstacle := cluster.view.obstacle(tail):
            return Symptom(f"{Progress.name}.{obstacle.name}", obstacle.detail)
        return Symptom(name)
    if violation.signature.invariant == NoPanic.name:
        file = violation.place.rpartition(":")[0]  # Under a macro, no frame has that very line.
        function = next((each for each, place in frames(violation.stack) if place.rpartition(":")[0] == file), "")
        if ".go:" in violation.place:  # The name of its package may be the module's major version.
            function = function.partition(".")[2]
        return Symptom(name, function and f"in {function}")
    if violation.detail or violation.grade != "internal":
        return Symptom(name, violation.detail)
    return Symptom(name, _trigger(cluster, violation.steps))


def frames(stack: str) -> list[tuple[str, str]]:
    """Each function with its place, from the innermost out."""
    lines = stack.split("\n")
    return [(lines[at - 1], line[1:]) for at, line in enumerate(lines) if at and line.startswith("\t")]


def _trigger(cluster: Cluster, taken: int) -> str:
    if not taken:
        return BY_ITSELF
    step, triggers = cluster.steps[taken - 1], cluster.view.triggers
    type = step.message.type if step.message and step.do in ON_MESSAGES else None
    if type and (triggers is None or type.removesuffix("_reply") in triggers):
        return f"at {type}"
    return "at restart" if step.do == Do.RESTART else BY_ITSELF
