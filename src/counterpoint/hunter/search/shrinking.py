"""Make a counterexample as short and simple as possible, while it still ends with the same violation."""

from bisect import bisect
from collections.abc import Callable, Iterator
from itertools import combinations, cycle
from typing import Any

from counterpoint.hunter.adapter import NODES_MAX, StuckError
from counterpoint.hunter.search.triage import READABLE_STEPS
from counterpoint.hunter.simulator.execution import Execution
from counterpoint.hunter.simulator.oracle import Progress
from counterpoint.hunter.simulator.replay import Counterexample, finish, play, take_all
from counterpoint.hunter.simulator.steps import ON_MESSAGES, Config, Do, Schedule, Step, heal_after
from counterpoint.hunter.simulator.system import System

PATIENCE = 10
"""A stall is reported only if it lasts this many times longer than the search waits."""
_EFFORT_STEPS = 150_000
"""The steps that one shrink may replay. A violation that follows another gets a third of this, and one that is still
too long to read three times as much."""
_PAIRS_UP_TO = 36
"""Removing pairs of steps is quadratic, so it is tried only on first violations of up to this length."""
_HEALING_STEPS = (16, 32, 64, 128, 256, 512)
"""How much of healing to try to replace by explicit steps."""


def shrink(
    system: System, example: Counterexample, *, is_late: Callable[[], bool] = lambda: False
) -> Counterexample | None:
    """`None` if it does not replay, which means that the adapter is not deterministic."""
    if (again := play(system, example.schedule).examples().get(example.violation.signature)) is None:
        return None
    if not again.length:
        return again
    shrinker = _Shrinker(system, again, is_late)
    best = shrinker.finish()
    if not is_stall(best) or is_late() or lasts(system, best):
        return best
    # On the way a stall became a mere delay.
    return shrinker.history[bisect(shrinker.history, False, lo=1, key=lambda each: not lasts(system, each)) - 1]


def is_stall(example: Counterexample) -> bool:
    return example.violation.signature.invariant == Progress.name


def lasts(system: System, stall: Counterexample) -> bool:
    """If not, the cluster was only slow, or unlucky in the order of its messages. A Byzantine node can arrange that
    order, so with one it is no matter of luck."""
    config, steps = stall.schedule
    take_all(execution := Execution(system, config), steps)
    finished = finish(execution, heals=True, patience=PATIENCE, jitters=not config.faulty)
    return stall.violation.signature in finished.examples()


def _size(system: System, schedule: Schedule) -> tuple[int, ...]:
    """The order of schedules. A candidate is taken only if it is strictly smaller, so shrinking ends."""
    config = schedule.config
    complications = sum(
        (step.cut is not None) + (step.do in (Do.DUPLICATE, Do.CRASH, Do.FAIL)) + step.loses_writes + step.slow
        for step in schedule.steps
    )
    knobs = sum(value != system.plain_knobs[name] for name, value in config.knobs.items())
    byzantine = len(config.faulty) + config.twins
    # Conduct counts first, since it hides the lies that matter inside the `heal` step.
    return (config.conduct != "honest", len(schedule.steps), config.nodes, complications, knobs + byzantine)


def _has_same_bug(candidate: Counterexample, best: Counterexample) -> bool:
    """A candidate may lose the symptoms that were there by chance. One with a new cause has slipped to another bug."""
    return any(each.may_be(candidate.cause) for each in best.symptoms)


class _Shrinker:
    """Each pass offers candidates through `_consider`. Steps of a candidate that have become impossible are
    skipped, and only those that were really taken are kept."""

    def __init__(self, system: System, example: Counterexample, is_late: Callable[[], bool]) -> None:
        self._system, self._best, self._is_late = system, example, is_late
        self._effort = 0
        self.history = [example]
        """Each that has been the best."""

    @property
    def _steps(self) -> tuple[Step, ...]:
        return self._best.schedule.steps

    def finish(self) -> Counterexample:
        self._drop_unrelated()
        self._reset_knobs()
        self._speed_up_storage()
        self._drop_kinds()
        self._drop_nodes()
        self._drop_spans(len(self._steps) // 2)
        passes = [self._simplify, self._drop_nodes, lambda: self._drop_spans(2), self._join_steps, self._drop_pairs]
        idle = 0
        for each in cycle(passes):
            before = self._best
            each()
            idle = idle + 1 if self._best is before else 0
            if idle == len(passes) or self._must_stop():
                break
        if self._spell_out_conduct():
            return self.finish()
        schedule = self._best.schedule.renumbered()
        return play(self._system, schedule).examples().get(self._best.violation.signature) or self._best

    def _spell_out_conduct(self) -> bool:
        """If a few lies are enough to stall the cluster for good, make them steps of their own."""
        schedule = self._best.schedule
        if schedule.config.conduct == "honest" or not schedule.steps or schedule.steps[-1].do != Do.HEAL:
            return False
        self._effort = 0
        taken = play(self._system, schedule).execution.cluster.steps
        for length in _HEALING_STEPS:
            if self._consider(
                heal_after(taken[: len(schedule.steps) + length]), schedule.config._replace(conduct="honest")
            ):
                return True
        return False

    def _must_stop(self) -> bool:
        share = 1 / 3 if self._best.is_consequence else 1
        share *= 3 if self._best.length > READABLE_STEPS else 1
        return self._effort > share * _EFFORT_STEPS or self._is_late()

    def _consider(self, steps: tuple[Step, ...], config: Config | None = None, *, loosely: bool = False) -> bool:
        if self._must_stop():
            return False
        try:
            finished = play(self._system, Schedule(config or self._best.schedule.config, steps), loosely=loosely)
        except StuckError:
            self._effort += _EFFORT_STEPS // 4
            return False
        self._effort += 10 + len(finished.execution.cluster.steps)
        example = finished.examples().get(self._best.violation.signature)
        if example is None or _size(self._system, example.schedule) >= _size(self._system, self._best.schedule):
            return False
        if not _has_same_bug(example, self._best):
            return False
        self._best = example
        self.history.append(example)
        return True

    def _consider_both(self, steps: tuple[Step, ...]) -> bool:
        """Try it without the deliveries of messages that are no longer sent, and then with stand-ins for those."""
        strict = _with_origins(steps)
        if len(strict) == len(steps) and "reorder" in self._system.faults:
            return self._consider(steps)
        return (strict[-1:] == steps[-1:] and self._consider(strict)) or self._consider(steps, loosely=True)

    def _drop_unrelated(self) -> None:
        """Keep only the causal past of the last step."""
        needed, origins, kept = {self._steps[-1].node}, set[int](), []
        for step in reversed(self._steps):
            if step.node is None or step.node in needed or step.id in origins:
                kept.append(step)
                needed.add(step.node)
                origins.add(step.message.origin if step.message else 0)
        if len(kept) < len(self._steps):
            self._consider(tuple(reversed(kept)))

    def _drop_kinds(self) -> None:
        for kind in sorted({_kind(step) for step in self._steps}):
            if len(kept := tuple(step for step in self._steps if _kind(step) != kind)) < len(self._steps):
                self._consider_both(kept)

    def _drop_nodes(self) -> None:
        for number in reversed(range(self._best.schedule.config.nodes)):
            if len(kept := tuple(step for step in self._steps if step.node != number)) < len(self._steps):
                self._consider_both(kept)
        config = self._best.schedule.config
        for nodes in sorted({each for each in self._system.description.nodes if each < config.nodes}):
            for stay in list(combinations(range(config.nodes), nodes))[:12]:
                smaller = _among(self._best.schedule, stay)
                fits = len(smaller.config.faulty) <= self._system.pack.tolerated(nodes)
                if fits and self._consider(smaller.steps, smaller.config, loosely=True):
                    return

    def _drop_spans(self, width: int) -> None:
        while width:
            end = len(self._steps) - 1
            while end > 0:
                start = max(end - width, 0)
                self._consider_both(self._steps[:start] + self._steps[end:])
                end = min(start, len(self._steps) - 1)
            width = min(width // 2, (len(self._steps) + 1) // 2)

    def _drop_pairs(self) -> None:
        """Two steps that only make sense together, such as a crash and its restart, are at one node or next in line."""
        steps = self._steps
        is_worth_it = len(steps) <= _PAIRS_UP_TO and not self._best.is_consequence
        for one, other in combinations(range(len(steps) - 1), 2) if is_worth_it else ():
            first, second = steps[one], steps[other]
            if first.node in (second.node, None) or other == one + 1:
                kept = tuple(step for step in steps if step is not first and step is not second)
                if self._consider(kept, loosely=True):
                    return

    def _speed_up_storage(self) -> None:
        """Most storage calls need not stay pending. Try without any, and then without those of each node."""
        for nodes in (range(2 * NODES_MAX), *([each] for each in sorted({s.node or 0 for s in self._steps if s.slow}))):
            if (
                fast := _sped_up(self._steps, {s.id for s in self._steps if s.slow and s.node in nodes})
            ) != self._steps:
                self._consider(fast, loosely=True)

    def _join_steps(self) -> None:
        """Make one step of a slow step and its completion, and of two waits of one node."""
        for id in [step.id for step in self._steps if step.slow]:
            if (fast := _sped_up(self._steps, {id})) != self._steps:
                self._consider(fast, loosely=True)
        for id in [step.id for step in self._steps if step.do == Do.ADVANCE]:
            if joined := _with_joined_waits(self._steps, id):
                self._consider(joined, loosely=True)

    def _reset_knobs(self) -> None:
        plain = self._system.plain_knobs
        for change in (plain, *({name: value} for name, value in plain.items())):
            if (knobs := self._best.schedule.config.knobs | change) != self._best.schedule.config.knobs:
                self._consider(self._steps, self._best.schedule.config._replace(knobs=knobs), loosely=True)

    def _simplify(self) -> None:
        for number in sorted({step.node or 0 for step in self._steps if step.do == Do.CRASH}):
            self._consider(_cut_off_instead(self._best.schedule, number), loosely=True)
        for step in self._steps:
            for plainer in _plainer(step):
                self._consider(tuple(plainer if each.id == step.id else each for each in self._steps))
        self._reset_knobs()
        plain: dict[str, Any] = {"conduct": "honest", "twins": False, "faulty": ()}
        for name, value in plain.items():
            config = self._best.schedule.config
            if getattr(config, name) != value and (
                name != "faulty" or (config.conduct == "honest" and not config.twins)
            ):
                self._consider(self._steps, config._replace(**{name: value}))


def _with_origins(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """Without the steps that wait for a message which no step before them sends."""
    origins, kept = {0}, []
    for step in steps:
        if not step.message or step.message.origin in origins:
            origins.add(step.id)
            kept.append(step)
    return tuple(kept)


def _sped_up(steps: tuple[Step, ...], ids: set[int]) -> tuple[Step, ...]:
    """With the storage calls of these steps completing at once. They then send what their completions sent."""
    origins: dict[int, int] = {id: id for id in ids}
    kept = []
    for step in steps:
        if step.do == Do.COMPLETE and step.message and step.message.origin in origins:
            origins[step.id] = origins[step.message.origin]
        else:
            kept.append(_with_origin(step._replace(slow=False) if step.id in ids else step, origins))
    return tuple(kept)


def _with_joined_waits(steps: tuple[Step, ...], id: int) -> tuple[Step, ...] | None:
    """With this wait as long as it and the node's next step together, if that is a wait too."""
    first = next((step for step in steps if step.id == id), None)
    second = first and next((step for step in steps[steps.index(first) + 1 :] if step.node == first.node), None)
    if not (first and first.args and second and second.args and second.do == Do.ADVANCE):
        return None
    joined = second._replace(id=id, args={"seconds": round(first.args["seconds"] + second.args["seconds"], 6)})
    return tuple(
        joined if step is first else _with_origin(step, {second.id: id}) for step in steps if step is not second
    )


def _with_origin(step: Step, origins: dict[int, int]) -> Step:
    if step.message and step.message.origin in origins:
        return step._replace(message=step.message._replace(origin=origins[step.message.origin]))
    return step


def _kind(step: Step) -> tuple[str, str]:
    return step.do, step.message.type if step.message else ""


def _plainer(step: Step) -> Iterator[Step]:
    if step.cut is not None:
        yield step._replace(cut=None)
        yield Step(step.id, Do.CRASH, step.node)
    if step.do == Do.DUPLICATE:
        yield step._replace(do=Do.DELIVER)
    if step.do == Do.FAIL:
        yield step._replace(do=Do.COMPLETE)
    if step.loses_writes:
        yield step._replace(args=None)


def _cut_off_instead(schedule: Schedule, number: int) -> tuple[Step, ...]:
    """A crash may only have served to lose messages."""
    others = [each for each in range(len(schedule.config.identities)) if each != number]
    cut = Step(0, Do.PARTITION, args={"peers": [number], "other_peers": others, "one_way": False})
    instead = {(Do.CRASH, number): cut, (Do.RESTART, number): Step(0, Do.RECONNECT)}
    return tuple(instead.get((step.do, step.node or 0), step)._replace(id=step.id) for step in schedule.steps)


def _among(schedule: Schedule, stay: tuple[int, ...]) -> Schedule:
    """The run without the other nodes."""
    old = schedule.config
    kept = [*stay, *(number for number, who in enumerate(old.identities) if number >= old.nodes and who in stay)]
    numbers: dict[int | None, Any] = {None: None} | {before: after for after, before in enumerate(kept)}
    steps = []
    for step in schedule.steps:
        args = dict(step.args or {})
        named = [value for key, value in args.items() if key.endswith("peer")]
        if all(each in numbers for each in (step.node, step.sender if step.do in ON_MESSAGES else None, *named)):
            args |= {key: numbers[value] for key, value in args.items() if key.endswith("peer")}
            args |= {k: [numbers[n] for n in value if n in numbers] for k, value in args.items() if k.endswith("peers")}
            steps.append(step._replace(node=numbers[step.node], sender=numbers[step.sender], args=args or None))
    config = old._replace(nodes=len(stay), faulty=tuple(numbers[each] for each in old.faulty if each in stay))
    return Schedule(config, tuple(steps))
