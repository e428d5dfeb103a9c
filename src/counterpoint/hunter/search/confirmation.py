"""Turn shrunk counterexamples into findings, once a fresh process has replayed them."""

import json
from dataclasses import replace

from counterpoint.errors import Place
from counterpoint.hunter.adapter import Description
from counterpoint.hunter.findings.finding import Finding
from counterpoint.hunter.findings.folder import ReportFolder
from counterpoint.hunter.search.jobs import Confirm, Replayed
from counterpoint.hunter.search.known import KnownRuns
from counterpoint.hunter.search.shrinking import is_stall
from counterpoint.hunter.search.triage import Bug, Choice, Triage, bucket_of, needs_of
from counterpoint.hunter.simulator.cluster import Grade
from counterpoint.hunter.simulator.pack import Pack
from counterpoint.hunter.simulator.replay import Counterexample
from counterpoint.hunter.simulator.steps import Schedule
from counterpoint.hunter.simulator.symptoms import Symptom

_MINIMAL_STEPS_MAX = 80
"""A shrunk run that is longer is taken to hold steps that it does not need."""
_CUT_SHORT = "Time ran out while it was shrunk, so some of its steps and needs may be there by chance. Hunt longer."


class Confirmation:
    """Holds a hunt's findings, and keeps their files up to date. A better counterexample replaces an earlier one."""

    def __init__(
        self, target: str, pack: Pack, description: Description, folder: ReportFolder | None, baseline: KnownRuns
    ) -> None:
        self._baseline = baseline
        self._target, self._pack, self._description, self._folder = target, pack, description, folder
        self._candidates, self._confirmed = Triage(pack, description), Triage(pack, description)
        self._waiting: list[Confirm] = []
        self._asked: dict[int, Confirm] = {}
        self._replays: dict[int, Replayed] = {}
        self._kept: list[tuple[list[object], Finding]] = []
        """Each with what it was made from."""
        self._cut_short: list[Schedule] = []
        """Those whose shrinking has run out of time."""
        self.unreplayed: set[str] = set()
        self._explained: set[Symptom] = set()
        self._unclear: set[Symptom] = set()

    @property
    def undecided(self) -> tuple[str, ...]:
        """What followed a known cause only in runs that stayed too long to be sure that it needs that cause."""
        if not self._unclear:
            return ()
        found = {each.symptom for choice in self._confirmed.chosen() for each in choice.examples.values()}
        return tuple(sorted({each.name for each in self._unclear - self._explained - found}))

    def findings(self) -> list[Finding]:
        return [finding for _, finding in self._kept]

    @property
    def owed(self) -> int:
        """How many counterexamples wait for their replay."""
        return len(self._waiting)

    def next_to_confirm(self, *, new_only: bool) -> Confirm | None:
        """With `new_only`, none that would only improve on a finding."""
        asked = [job.example for job in self._asked.values()] if new_only else []
        causes, signatures = {each.cause for each in asked}, {each.violation.signature for each in asked}
        for job in self._waiting:
            if job.example.cause not in causes or job.example.violation.signature not in signatures:
                self._asked[id(job.example)] = job
                self._choose()
                return job
        return None

    def shrunk(self, original: Counterexample, examples: list[Counterexample] | None, *, was_late: bool) -> None:
        if examples is None:
            self.unreplayed.add(str(original.violation.signature))
        elif was_late:
            self._cut_short += [each.schedule for each in examples]
        else:
            self._cut_short = [each for each in self._cut_short if all(each != done.schedule for done in examples)]
        for example in examples or ():
            bucket = bucket_of(self._pack, self._description, example)
            if not self._baseline.explain(bucket):
                self._candidates.add(example)
            elif self._baseline.have_symptom(example.symptom) or not (was_late or example.length > _MINIMAL_STEPS_MAX):
                self._explained.add(example.symptom)
            else:
                self._unclear.add(example.symptom)
        self._choose()
        self._update()

    def replayed(self, example: Counterexample, replayed: Replayed) -> None:
        if replayed.example is None or replayed.example.first.signature != example.first.signature:
            if not is_stall(example):  # A stall that ends was only slow.
                self.unreplayed.add(str(example.violation.signature))
            self._candidates.discard(example)
            del self._asked[id(example)]
            self._choose()
            return
        self._replays[id(example)] = replayed
        self._confirmed.add(example)
        self._update()

    def _update(self) -> None:
        before, self._kept = self._kept, []
        for choice in self._confirmed.chosen():
            parts: list[object] = [(name, id(self._replays[id(each)])) for name, each in choice.examples.items()]
            parts += (each.schedule in self._cut_short for each in choice.examples.values())
            finding = next((finding for made_of, finding in before if made_of == parts), None)
            self._kept.append((parts, finding or self._finding(choice)))
        if self._folder and self._kept != before:
            self._folder.update()

    def _choose(self) -> None:
        """The suspect lines are sought for a finding's own schedule alone, so one that becomes that is played again."""
        chosen = [enumerate(choice.examples.values()) for choice in self._candidates.chosen()]
        jobs = sorted(
            (Confirm(each, not at) for examples in chosen for at, each in examples), key=lambda j: not j.locates
        )
        done = {(key, locates) for key, job in self._asked.items() for locates in (False, job.locates)}
        self._waiting = [job for job in jobs if (id(job.example), job.locates) not in done]

    def _finding(self, choice: Choice) -> Finding:
        main, *also = (self._one(name, choice.bug, each) for name, each in choice.examples.items())
        grade: Grade = "harm" if any(each.grade == "harm" for each in (main, *also)) else "internal"
        finding = replace(main, grade=grade, also=tuple(replace(each, suspects=()) for each in also))
        return self._folder.placed(finding) if self._folder else finding

    def _one(self, name: str, bug: Bug, shrunk: Counterexample) -> Finding:
        replayed = self._replays[id(shrunk)]
        example = replayed.example
        assert example
        config, violation = example.schedule.config, example.violation
        knobs = ", ".join(f"{knob}={json.dumps(value)}" for knob, value in config.knobs.items())
        facts = {
            "Invariant": self._pack.invariants.get(violation.signature.invariant, ""),
            **replayed.facts,
            "Cluster": f"{config.nodes} nodes{knobs and f', with {knobs}'}.",
            "Setup": self._pack.setup,
            "Byzantine": ", ".join(f"n{node}" for node in config.faulty),
            "Needs": ", ".join(sorted(needs_of(self._pack, self._description, example))),
            "Not fully shrunk": _CUT_SHORT * (shrunk.schedule in self._cut_short),
            "Faults allowed": ", ".join(sorted(self._description.faults)),
            "Toolchain": self._description.toolchain,
            "Stack": violation.stack,
        }
        path, _, line = violation.place.rpartition(":")
        return Finding(
            name=name,
            target=self._target,
            pack=self._pack.name,
            invariant=violation.signature.invariant,
            grade=violation.grade,
            evidence="replayed",
            summary=violation.summary,
            cause=str(bug),
            fingerprint=bug.fingerprint,
            suspects=replayed.suspects,
            steps=example.length,
            trace=replayed.trace,
            recipe=replayed.recipe,
            facts=tuple((heading, text) for heading, text in facts.items() if text),
            place=Place(path, int(line)) if line.isdecimal() else None,
        )
