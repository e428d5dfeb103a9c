"""Make a case as short and plain as it can be, while it still ends with the same breach."""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any

from counterpoint.hunter.simulator.execution import ON_MESSAGES
from counterpoint.hunter.simulator.replay import Case, play
from counterpoint.hunter.simulator.rig import Rig
from counterpoint.hunter.simulator.steps import Config, Run, Step

_EFFORT_STEPS = 150_000
_PAIRS_UP_TO = 45


def shrink(rig: Rig, case: Case, *, is_late: Callable[[], bool] = lambda: False) -> Case | None:
    """`None` if the case does not replay, which means that the adapter is not deterministic."""
    if (again := play(rig, case.run).case(case.breach.signature)) is None:
        return None
    return _Shrinker(rig, again, is_late).finish()


def size(rig: Rig, run: Run) -> tuple[int, ...]:
    """The one order. Every candidate that is taken is strictly smaller, so shrinking ends."""
    config = run.config
    oddities = sum((step.cut is not None) + (step.do == "duplicate") + _loses(step) for step in run.steps)
    knobs = sum(value != rig.description.knobs[name][0] for name, value in config.knobs.items())
    malice = len(config.faulty) + config.twins + (config.conduct != "honest")
    return (len(run.steps), config.nodes, oddities, knobs + malice)


def _loses(step: Step) -> bool:
    return step.do == "restart" and bool(step.args)


class _Shrinker:
    """Each pass offers candidates through `_consider`. A candidate is only a wish: steps that have become impossible
    are skipped, and what is kept is the list of those that were really taken."""

    def __init__(self, rig: Rig, case: Case, is_late: Callable[[], bool]) -> None:
        self._rig, self._best, self._is_late = rig, case, is_late
        self._effort = 0

    @property
    def _steps(self) -> tuple[Step, ...]:
        return self._best.run.steps

    def finish(self) -> Case:
        passes = [self._drop_kinds, self._drop_nodes, self._drop_spans, self._simplify, self._drop_pairs]
        at = 0
        while at < len(passes) and not self._is_spent():
            before = self._best
            passes[at]()
            at = at + 1 if self._best is before or at < 2 else 0
        run = self._best.run.renumbered()
        return play(self._rig, run).case(self._best.breach.signature) or self._best

    def _is_spent(self) -> bool:
        return self._effort > _EFFORT_STEPS or self._is_late()

    def _consider(self, steps: tuple[Step, ...], config: Config | None = None, *, loosely: bool = False) -> bool:
        if self._is_spent():
            return False
        ending = play(self._rig, Run(config or self._best.run.config, steps), loosely=loosely)
        self._effort += 10 + len(ending.execution.cluster.steps)
        case = ending.case(self._best.breach.signature)
        if case is None or size(self._rig, case.run) >= size(self._rig, self._best.run):
            return False
        self._best = case
        return True

    def _consider_both(self, steps: tuple[Step, ...], config: Config | None = None) -> bool:
        """Strictly, a step goes with all that came of it. Loosely, a like message can stand in for one that went."""
        origins = {0, *(step.id for step in steps)}
        has_orphans = config is not None or any(step.message and step.message.origin not in origins for step in steps)
        return self._consider(steps, config) or (has_orphans and self._consider(steps, config, loosely=True))

    def _drop_kinds(self) -> None:
        for kind in sorted({_kind(step) for step in self._steps}):
            if len(kept := tuple(step for step in self._steps if _kind(step) != kind)) < len(self._steps):
                self._consider_both(kept)

    def _drop_nodes(self) -> None:
        for number in reversed(range(self._best.run.config.nodes)):
            if len(kept := tuple(step for step in self._steps if step.node != number)) < len(self._steps):
                self._consider_both(kept)
        config = self._best.run.config
        for nodes in sorted({each for each in self._rig.description.nodes if each < config.nodes}):
            for stay in list(combinations(range(config.nodes), nodes))[:12]:
                smaller = _among(self._best.run, stay)
                fits = len(smaller.config.faulty) <= self._rig.pack.tolerated(nodes)
                if fits and self._consider(smaller.steps, smaller.config, loosely=True):
                    return

    def _drop_spans(self) -> None:
        width = len(self._steps) // 2
        while width:
            end = len(self._steps) - 1
            while end > 0:
                start = max(end - width, 0)
                self._consider_both(self._steps[:start] + self._steps[end:])
                end = min(start, len(self._steps) - 1)
            width = min(width // 2, len(self._steps))

    def _drop_pairs(self) -> None:
        """Two steps that only make sense together, such as a crash and its restart, are at one node or next in line."""
        steps = self._steps
        for one, other in combinations(range(len(steps) - 1), 2) if len(steps) <= _PAIRS_UP_TO else ():
            first, second = steps[one], steps[other]
            if first.node in (second.node, second.sender, None) or other == one + 1:
                kept = tuple(step for step in steps if step is not first and step is not second)
                if self._consider(kept, loosely=True):
                    return

    def _simplify(self) -> None:
        for step in self._steps:
            for plainer in _plainer(step):
                self._consider(tuple(plainer if each.id == step.id else each for each in self._steps))
        for name, values in self._rig.description.knobs.items():
            if (config := self._best.run.config).knobs[name] != values[0]:
                self._consider(self._steps, config._replace(knobs=config.knobs | {name: values[0]}), loosely=True)
        plain: dict[str, Any] = {"conduct": "honest", "twins": False, "faulty": ()}
        for name, value in plain.items():
            config = self._best.run.config
            if getattr(config, name) != value and (
                name != "faulty" or (config.conduct == "honest" and not config.twins)
            ):
                self._consider(self._steps, config._replace(**{name: value}))


def _kind(step: Step) -> tuple[str, str]:
    return step.do, step.message.type if step.message else ""


def _plainer(step: Step) -> Iterator[Step]:
    if step.cut is not None:
        yield step._replace(cut=None)
        yield Step(step.id, "crash", step.node)
    if step.do == "duplicate":
        yield step._replace(do="deliver")
    if _loses(step):
        yield step._replace(args=None)


def _among(run: Run, stay: tuple[int, ...]) -> Run:
    """The run without the other nodes."""
    old = run.config
    kept = [*stay, *(number for number, who in enumerate(old.identities) if number >= old.nodes and who in stay)]
    numbers: dict[int | None, Any] = {None: None} | {before: after for after, before in enumerate(kept)}
    steps = []
    for step in run.steps:
        args = dict(step.args or {})
        named = [value for key, value in args.items() if key.endswith("peer")]
        if all(each in numbers for each in (step.node, step.sender if step.do in ON_MESSAGES else None, *named)):
            args |= {key: numbers[value] for key, value in args.items() if key.endswith("peer")}
            args |= {k: [numbers[n] for n in value if n in numbers] for k, value in args.items() if k.endswith("peers")}
            steps.append(step._replace(node=numbers[step.node], sender=numbers[step.sender], args=args or None))
    config = old._replace(nodes=len(stay), faulty=tuple(numbers[each] for each in old.faulty if each in stay))
    return Run(config, tuple(steps))
