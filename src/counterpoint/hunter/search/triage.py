"""Group counterexamples by their bug, and choose the one that shows each.

A run's first symptom is its cause. Shrinking removes the symptoms that the violation does not need, so the cause of a
shrunk counterexample is where its bug first shows. Counterexamples with one cause are taken for one bug.
"""

from collections import defaultdict
from hashlib import sha256
from typing import NamedTuple
from zlib import crc32

from counterpoint.hunter.adapter import Description
from counterpoint.hunter.simulator.cluster import Signature
from counterpoint.hunter.simulator.oracle import Progress
from counterpoint.hunter.simulator.pack import Pack, kind_of
from counterpoint.hunter.simulator.replay import Counterexample
from counterpoint.hunter.simulator.steps import Do
from counterpoint.hunter.simulator.symptoms import BY_ITSELF, Symptom

READABLE_STEPS = 40
"""The length up to which a person can be expected to read a schedule."""
_VARIANTS_MAX = 3
_NAME_CHARACTERS_MAX = 70


class Bucket(NamedTuple):
    """The search treats counterexamples of one bucket as alike, and shrinks only a few of them."""

    signature: Signature
    symptom: Symptom
    cause: Symptom
    needs: frozenset[str] = frozenset()
    """A batch keeps apart what a baseline may. Its reader then leaves this out."""


def bucket_of(pack: Pack, description: Description, example: Counterexample) -> Bucket:
    return Bucket(example.violation.signature, example.symptom, example.cause, needs_of(pack, description, example))


def needs_of(pack: Pack, description: Description, example: Counterexample) -> frozenset[str]:
    """The faults, rare actions and knobs that a counterexample uses. Delay and loss are not counted."""
    config, steps = example.schedule
    needs = {name for name, value in config.knobs.items() if value != description.knobs[name][0]}
    for do in {step.do for step in steps}:
        if kind_of(pack, do).is_rare:
            needs.add((do in pack.actions and pack.actions[do].counts_as) or do)
    for step in steps:
        if step.cut is not None or step.do == Do.CRASH:
            needs.add(Do.RESTART if Do.RESTART in description.faults else Do.CRASH)  # Healing restarts every node.
        if step.cut is not None:
            needs.add("crash_mid_step")
        if step.slow:
            needs.add("slow_storage")
        if step.loses_writes:
            needs.add("lose_unsynced")
    return frozenset(needs | ({"twins"} if config.twins else set()) | ({config.conduct} - {"honest"}))


class Bug(NamedTuple):
    """What the shrunk counterexamples of one bug share, whatever the seed."""

    cause: Symptom
    faults: frozenset[str]
    """Only if the cause has no detail: the faults and rare actions, which are then all that tells bugs apart."""

    @classmethod
    def of(cls, pack: Pack, description: Description, example: Counterexample) -> "Bug":
        needs = frozenset() if example.cause.detail else needs_of(pack, description, example)
        return cls(example.cause, needs.difference(description.knobs))

    def __str__(self) -> str:
        return f"{self.cause}{' with ' * bool(self.faults)}{', '.join(sorted(self.faults))}"

    @property
    def fingerprint(self) -> str:
        return sha256(str(self).encode(errors="replace")).hexdigest()[:12]


class Choice(NamedTuple):
    """The counterexamples of one finding, by name. The first is the finding's own."""

    bug: Bug
    examples: dict[str, Counterexample]


class _Kept(NamedTuple):
    bug: Bug
    symptom: Symptom
    needs: frozenset[str]


class Triage:
    """A set of shrunk counterexamples. What it chooses does not depend on the order in which they were added."""

    def __init__(self, pack: Pack, description: Description) -> None:
        self._pack, self._description = pack, description
        self._examples: dict[_Kept, Counterexample] = {}

    def add(self, example: Counterexample) -> None:
        bug, needs = Bug.of(self._pack, self._description, example), needs_of(self._pack, self._description, example)
        key = _Kept(bug, example.symptom, needs)
        self._examples[key] = min(self._examples.get(key, example), example, key=_size)

    def discard(self, example: Counterexample) -> None:
        self._examples = {key: each for key, each in self._examples.items() if each is not example}

    def chosen(self) -> list[Choice]:
        groups = defaultdict[Bug, list[_Kept]](list)
        for key in sorted(self._examples, key=lambda each: (each.bug.cause.detail == BY_ITSELF, self._order(each))):
            groups[self._bug_for(key, list(groups))].append(key)
        choices, taken = [], set[str]()
        for bug, keys in groups.items():
            name = _name(bug, self._examples[keys[0]], keys[0].needs)
            taken.add(name := f"{name}-{bug.fingerprint[:6]}" if name in taken else name)
            choices.append(Choice(bug, {name: self._examples[keys[0]], **self._others(name, keys)}))
        return choices

    def _order(self, key: _Kept) -> tuple[bool, bool, int, tuple[int, int, str]]:
        example = self._examples[key]
        needs = len(key.needs) if example.cause == example.symptom else 0  # Only then are they in its name.
        return example.is_consequence, example.length > READABLE_STEPS, needs, _size(example)

    def _bug_for(self, key: _Kept, bugs: list[Bug]) -> Bug:
        """More faults than a bug needs do not make another. Nor does an anomaly in a run that stayed long."""
        example = self._examples[key]
        causes = example.symptoms if example.length > READABLE_STEPS and not example.is_consequence else ()
        if key.bug in bugs:
            return key.bug
        alike = (each for each in bugs if key.bug.cause.may_be(each.cause) or each.cause in causes)
        return next((each for each in alike if each.faults <= key.bug.faults), key.bug)

    def _others(self, name: str, keys: list[_Kept]) -> dict[str, Counterexample]:
        """One for each other invariant that the bug breaks, and its own again where other things bring it about."""
        main, others, variants = self._examples[keys[0]], dict[str, Counterexample](), [keys[0].needs]
        for key in sorted(keys[1:], key=lambda each: self._order(each)[1:]):
            example = self._examples[key]
            if example.violation.signature != main.violation.signature:
                others.setdefault(f"{example.violation.signature}-after-{name}", example)
            elif len(variants) < _VARIANTS_MAX and not any(needs <= key.needs for needs in variants):
                variants.append(key.needs)
                others[f"{name}-or-{_joined(key.needs) or 'nothing'}"] = example
        return others


def _name(bug: Bug, example: Counterexample, needs: frozenset[str]) -> str:
    """By the violation and what it needs. Where one cause shows as several violations, by the cause."""
    signature = example.violation.signature
    if bug.cause != example.symptom:
        return str(bug.cause).replace(" ", "-")
    name = bug.cause.name if signature.invariant == Progress.name else str(signature)
    return f"{name}-with-{_joined(needs)}" if needs else name


def _joined(needs: frozenset[str]) -> str:
    text = "-".join(sorted(needs))
    return text if len(text) <= _NAME_CHARACTERS_MAX else f"{text[:60]}-{crc32(text.encode()):08x}"


def _size(example: Counterexample) -> tuple[int, int, str]:
    return example.length, example.schedule.config.nodes, repr(example.schedule)
