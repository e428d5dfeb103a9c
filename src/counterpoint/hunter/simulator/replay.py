"""Play a schedule, finish a run, and read off its counterexamples."""

from collections.abc import Sequence
from typing import NamedTuple

from counterpoint.hunter.simulator.cluster import Signature, StorageCall, Violation
from counterpoint.hunter.simulator.execution import Execution
from counterpoint.hunter.simulator.healing import heal
from counterpoint.hunter.simulator.network import Message
from counterpoint.hunter.simulator.oracle import Progress
from counterpoint.hunter.simulator.steps import ON_STORAGE, Do, Schedule, Step, heal_after
from counterpoint.hunter.simulator.symptoms import Symptom, symptoms_of
from counterpoint.hunter.simulator.system import System


class Counterexample(NamedTuple):
    """A schedule that ends with a violation."""

    schedule: Schedule
    violation: Violation
    first: Violation
    """The first violation of that run, which may be the same."""
    symptoms: tuple[Symptom, ...]
    """All that went wrong, in order."""

    @property
    def cause(self) -> Symptom:
        return self.symptoms[0]

    @property
    def symptom(self) -> Symptom:
        """That of its own violation."""
        return self.symptoms[-1]

    @property
    def length(self) -> int:
        return len(self.schedule.steps)

    @property
    def is_consequence(self) -> bool:
        """Whether another violation came before this one."""
        return self.first != self.violation


class FinishedRun(NamedTuple):
    execution: Execution
    schedule: Schedule
    """The steps that were really taken, with all of healing as one."""

    def examples(self) -> dict[Signature, Counterexample]:
        """One for each violation, in order. Its schedule stops there, except that a stall keeps its `heal` step."""
        cluster, found = self.execution.cluster, {}
        for number, each in enumerate(violations := cluster.ordered_violations(), 1):
            prefix = Schedule(cluster.config, tuple(cluster.steps[: each.steps]))
            schedule = self.schedule if each.signature.invariant == Progress.name else prefix
            symptoms = symptoms_of(cluster, violations[:number], len(self.schedule.steps) - 1)
            found[each.signature] = Counterexample(schedule, each, violations[0], symptoms)
        return found


def finish(execution: Execution, *, heals: bool, patience: int = 1, jitters: bool = False) -> FinishedRun:
    """Heal the cluster if asked to, and let the observers make their last checks."""
    cluster, steps = execution.cluster, tuple(execution.cluster.steps)
    if heals and not cluster.is_over:
        steps = heal_after(steps)
        heal(execution, patience=patience, jitters=jitters)
    if not cluster.is_over:
        for finished in execution.effects.hooks["finished"]:
            finished()
    return FinishedRun(execution, Schedule(cluster.config, steps))


def play(
    system: System, schedule: Schedule, *, loosely: bool = False, verbose: bool = False, patience: int = 1
) -> FinishedRun:
    """Run a schedule from the start. Steps that are not possible are skipped, as in `take_all`."""
    execution = Execution(system, schedule.config, verbose=verbose)
    take_all(execution, schedule.steps, loosely=loosely)
    return finish(execution, heals=any(step.do == Do.HEAL for step in schedule.steps[-1:]), patience=patience)


def take_all(execution: Execution, steps: tuple[Step, ...], *, loosely: bool = False) -> None:
    """A step that is not possible is skipped. With `loosely`, a missing message is replaced by one of its link,
    and a missing storage call by one of its node."""
    links = execution.cluster.network.links
    for step in steps:
        if not execution.queue_step(step) and loosely and step.message:
            queue: Sequence[Message | StorageCall] = links.get((step.sender or 0, step.node or 0), ())
            if step.do in ON_STORAGE:
                queue = [call for node in execution.cluster.nodes if node.number == step.node for call in node.pending]
            of_type = [each for each in queue if each.name.type == step.message.type]
            for stand_in in (*of_type[:1], *queue[:1]):
                if execution.take(step._replace(message=stand_in.name)):
                    break
        if execution.cluster.is_over:
            break
    execution.flush()
