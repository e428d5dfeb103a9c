"""Guess the lines of the library that hold a bug.

This is spectrum-based fault localisation (Abreu, Zoeteweij and van Gemund, 2007). Runs near the counterexample are
played, and the code that the failing ones share and the passing ones seldom reach comes first. The step at which the
first thing went wrong counts most. A bug that consists of missing code is at best near the lines that are named.
"""

import re
from collections.abc import Callable, Iterator
from functools import reduce
from operator import or_
from random import Random
from typing import NamedTuple

from counterpoint.hunter.adapter import StuckError
from counterpoint.hunter.adapter.drivers import Point
from counterpoint.hunter.findings.finding import Suspect
from counterpoint.hunter.search.batches import flags_of
from counterpoint.hunter.search.scheduler import Scheduler
from counterpoint.hunter.search.shrinking import is_stall
from counterpoint.hunter.simulator.execution import Execution
from counterpoint.hunter.simulator.replay import Counterexample, finish, take_all
from counterpoint.hunter.simulator.steps import Step
from counterpoint.hunter.simulator.symptoms import frames
from counterpoint.hunter.simulator.system import System
from counterpoint.hunter.workers.parent import IsLate

_SUSPECTS_MAX, _FRAMES_MAX = 5, 2
_RUNS_MIN, _RUNS_MAX, _EFFORT_STEPS = 6, 60, 6_000
_RANDOM_STEPS = 40
_POINTS_MAX, _DISCOUNT = 120, 0.7
_GENERATED = re.compile(r"\.pb\.go$|_pb2\.py$|_gen(erated)?\.\w+$")
_GAP_LINES_MAX, _LINES_MAX = 2, 12
"""Points of one function that are this close, and nearly as suspect, are named together up to so many lines."""


class Spectrum(NamedTuple):
    """The points that runs reached, each set in the form of `Counts.reached`. So a sum of sets counts each point."""

    own: int
    """By the counterexample."""
    culprit: int
    """By its step at which the first thing went wrong. For a stall, that is healing."""
    before: int
    """By its steps before that one."""
    failing: list[int]
    passing: list[int]


def locate(system: System, example: Counterexample, is_late: IsLate) -> tuple[Suspect, ...]:
    """The most likely first: the library's innermost frames if it panicked, and then what the spectrum shows."""
    points = system.driver.points()
    files, suspects = {point.file for point in points}, []
    for function, place in frames(example.violation.stack):
        file, _, line = place.rpartition(":")
        if line.isdecimal() and (file in files or place == example.violation.place):
            suspects.append(Suspect(file, int(line), int(line), function, "on the stack of the panic"))
    del suspects[_FRAMES_MAX:]
    if points:
        try:
            with system.driver.counting() as reached:
                spectrum = measure(system, example, lambda: flags_of(reached()), is_late)
        except StuckError:
            return tuple(suspects)
        if spectrum.passing or not is_stall(example):  # Healing runs most of the code, so it singles nothing out.
            suspects += (each for each in rank(points, spectrum) if not any(_overlap(each, at) for at in suspects))
    return tuple(suspects[:_SUSPECTS_MAX])


def measure(system: System, example: Counterexample, take: Callable[[], int], is_late: IsLate) -> Spectrum:
    """`take` gives the points that have been reached since it was last called."""
    heals, (config, steps) = is_stall(example), example.schedule
    steps = steps[:-1] if heals else steps
    take()
    execution = Execution(system, config)
    reached = [take()]
    for step in steps:
        execution.take(step)
        reached.append(take())
    finish(execution, heals=heals)
    reached.append(take())
    culprit = min(_anomaly_at(execution, example) or example.first.steps, len(reached) - 1)
    spectrum = Spectrum(reduce(or_, reached), reached[culprit], reduce(or_, reached[:culprit], 0), [], [])
    effort = 0
    for number, (prefix, more) in enumerate(_neighbours(steps)):
        if number >= _RUNS_MIN and (effort > _EFFORT_STEPS or is_late()):
            break
        execution = Execution(system, config)
        take_all(execution, prefix, loosely=True)
        Scheduler(execution, Random(number)).run(more)
        found = finish(execution, heals=heals).examples().values()
        effort, run = effort + len(execution.cluster.steps), take()
        if _anomaly_at(execution, example) or any(example.cause in each.symptoms for each in found):
            spectrum.failing.append(run)
        elif not found:
            spectrum.passing.append(run)
    return spectrum


def _anomaly_at(execution: Execution, example: Counterexample) -> int | None:
    """The step of the run's first anomaly of the kind that is the example's cause."""
    return next((each.steps for each in execution.cluster.view.anomalies if each.name == example.cause.name), None)


def _neighbours(steps: tuple[Step, ...]) -> Iterator[tuple[tuple[Step, ...], int]]:
    """Each is some steps, and a number of random ones to follow: all but one of the steps, or the first few."""
    random = Random(0)
    for number in range(_RUNS_MAX):
        at = random.randrange(len(steps)) if steps else 0
        yield (steps[:at] + steps[at + 1 :], 0) if number % 2 else (steps[:at], _RANDOM_STEPS)


def rank(points: list[Point], spectrum: Spectrum) -> Iterator[Suspect]:
    """By the share of failing runs that reach a point, times the share of passing ones that do not. It counts less if
    the culprit step does not run it, and if another step has run it before."""
    failing, passing, own, culprit, before = (
        each.to_bytes(len(points), "little")
        for each in (sum(spectrum.failing) + spectrum.own, sum(spectrum.passing), *spectrum[:3])
    )
    failures, scores = len(spectrum.failing) + 1, {}
    for at, point in enumerate(points):
        if own[at] and not _GENERATED.search(point.file):
            discounts = (not culprit[at]) + (before[at] or not culprit[at])
            rarity = 1 - passing[at] / (len(spectrum.passing) + 1)
            scores[at] = failing[at] / failures * rarity * _DISCOUNT**discounts
    ranked: list[tuple[float, Suspect]] = []
    for at in sorted(scores, key=lambda each: -scores[each])[:_POINTS_MAX]:
        why = f"run in {failing[at]} of {failures} failing runs, and {passing[at]} of {len(spectrum.passing)} that pass"
        new = Suspect(*points[at], why)
        for number, (score, old) in enumerate(ranked):
            if scores[at] >= _DISCOUNT * score and (joined := _joined(old, new)):
                ranked[number] = (score, joined)
                break
        else:
            ranked.append((scores[at], new))
    return (each for _, each in ranked)


def _joined(one: Suspect, other: Suspect) -> Suspect | None:
    first, last = min(one.first_line, other.first_line), max(one.last_line, other.last_line)
    is_near = _overlap(one, other, _GAP_LINES_MAX) and one.function == other.function
    return one._replace(first_line=first, last_line=last) if is_near and last - first < _LINES_MAX else None


def _overlap(one: Suspect, other: Suspect, gap: int = 0) -> bool:
    return (
        one.file == other.file and one.first_line - gap <= other.last_line and other.first_line - gap <= one.last_line
    )
