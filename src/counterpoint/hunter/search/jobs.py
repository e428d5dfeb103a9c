"""The jobs that shrink a counterexample and replay it, which worker processes carry out."""

from dataclasses import dataclass, replace
from typing import Any

from counterpoint.hunter.adapter import Description, StuckError
from counterpoint.hunter.adapter.drivers import Point
from counterpoint.hunter.findings.finding import Suspect
from counterpoint.hunter.search.batches import Batch, SearchResult, flags_of
from counterpoint.hunter.search.shrinking import PATIENCE, is_stall, lasts, shrink
from counterpoint.hunter.search.suspects import locate
from counterpoint.hunter.search.triage import READABLE_STEPS
from counterpoint.hunter.simulator.narration import describe_stall, narrate
from counterpoint.hunter.simulator.recipes import recipe_of, schedule_of, taking_recipe
from counterpoint.hunter.simulator.replay import Counterexample, FinishedRun, play
from counterpoint.hunter.simulator.system import System
from counterpoint.hunter.workers.parent import IsLate
from counterpoint.trace import Trace


@dataclass(frozen=True)
class Shrink:
    """Gives the shrunk counterexample, and any earlier violation in it. `None` if it does not replay."""

    example: Counterexample
    is_new: bool = False
    """A violation that is new to the hunt is reported even if time runs out, as far as it was shrunk."""
    spares: tuple[Counterexample, ...] = ()
    """Other starts for the same violation, in case this one stays long."""

    def __call__(self, system: System, is_late: IsLate) -> list[Counterexample] | None:
        try:
            return self._shrink(system, is_late)
        except StuckError:  # It was not stuck in the search.
            return None

    def _shrink(self, system: System, is_late: IsLate) -> list[Counterexample] | None:
        try:
            if is_stall(self.example) and not is_late() and not lasts(system, self.example):
                return []
        except StuckError:
            return []
        if (best := shrink(system, self.example, is_late=is_late)) is None:
            return None
        if is_late() and not self.is_new:
            return []
        for spare in self.spares:
            if best.length > READABLE_STEPS and not is_late():
                best = min(best, shrink(system, spare, is_late=is_late) or best, key=lambda each: each.length)
        if not (best.is_consequence and (first := play(system, best.schedule).examples().get(best.first.signature))):
            return [best]
        has_own_bucket = best.cause == self.example.cause  # That is shrunk in its turn, though it may stay longer.
        return [best, first if has_own_bucket else shrink(system, first, is_late=is_late) or first]


@dataclass(frozen=True)
class Replayed:
    example: Counterexample | None
    """`None` if the violation did not come again."""
    trace: Trace
    others: tuple[Counterexample, ...]
    """The other violations of the run."""
    skipped: int
    recipe: dict[str, Any]
    description: Description
    facts: dict[str, str]
    """What the run shows besides its steps, by heading."""
    suspects: tuple[Suspect, ...] = ()


@dataclass(frozen=True)
class Confirm:
    """Replay a counterexample by way of its recipe, exactly as its finding will be replayed."""

    example: Counterexample
    locates: bool = False
    """Whether to look for the suspect lines too."""

    def __call__(self, system: System, is_late: IsLate) -> Replayed:
        stored = {"pack": system.pack.name, "invariant": self.example.violation.signature.invariant}
        replayed = replay_stored(stored | {"recipe": recipe_of(system, self.example)}, system, is_late)
        if self.locates and replayed.example:
            return replace(replayed, suspects=locate(system, self.example, is_late))
        return replayed


@dataclass(frozen=True)
class Counted:
    """A batch in which the code that runs is counted, even where that is slow."""

    batch: Batch

    def __call__(self, system: System, is_late: IsLate) -> SearchResult:
        with system.driver.counting() as reached:
            found = self.batch(system, is_late)
            found.counts.reached |= flags_of(reached())
        return found


def points_of(system: System, is_late: IsLate) -> list[Point]:
    """A job."""
    return system.driver.points()


def replay_stored(finding: dict[str, Any], system: System, is_late: IsLate) -> Replayed:
    """A job: replay the content of a finding's file."""
    schedule, signature = schedule_of(system, finding)
    with taking_recipe():
        finished = play(system, schedule, verbose=True, patience=PATIENCE)
    others = finished.examples()
    example = others.pop(signature, None)
    shown = example or next(reversed(others.values()), None)
    trace = narrate(finished.execution, (shown or finished).schedule.steps, is_broken=shown is not None)
    skipped = len(schedule.steps) - len(finished.schedule.steps)
    recipe = recipe_of(system, example) if example else {}
    facts = _facts(finished, example) if example else {}
    return Replayed(example, trace, tuple(others.values()), skipped, recipe, system.description, facts)


def _facts(finished: FinishedRun, example: Counterexample) -> dict[str, str]:
    cluster, first = finished.execution.cluster, example.first
    before = [(each.steps, each.summary) for each in cluster.view.anomalies if each.name == example.cause.name][:1]
    before += [(first.steps, first.summary)] if example.is_consequence else []
    when = [
        f"At step {steps}" if steps <= example.length - is_stall(example) else "While healing" for steps, _ in before
    ]
    return {
        "Before that": " ".join(f"{time}, {what}." for time, (_, what) in zip(when, before, strict=True)),
        **(describe_stall(finished.execution, example.length - 1) if is_stall(example) else {}),
    }
