"""The model's tasks: to survey, to state a hypothesis, to write its test and fix, and to refute a finding."""

import re
from dataclasses import replace
from difflib import unified_diff
from posixpath import normpath

from counterpoint.errors import CounterpointError
from counterpoint.hunter.agents import validation
from counterpoint.hunter.agents.asking import Agent, Asker
from counterpoint.hunter.agents.briefing import Briefing, focus, history, lessons
from counterpoint.hunter.agents.judges import Draft, Judge, Verdict
from counterpoint.hunter.agents.memory import Memory
from counterpoint.hunter.agents.records import Hypothesis, Review, Steering, Survey, answer_with, clip, parse
from counterpoint.hunter.findings.finding import Finding
from counterpoint.hunter.packs import load_pack, pack_names
from counterpoint.llm.loop import Judgement

_ORCHESTRATOR = """\
You are the Orchestrator of a hunt for bugs. Survey the target once, for the agents who come after you and see only your
survey. Choose the pack that fits it. Record what the project itself promises, not what such systems usually do."""

_STRATEGY = """\
You are Strategy in a hunt for bugs. Read the code that your assignment concerns, and state one hypothesis: an
assumption in this code that an allowed fault or a rare order of events breaks. Use only states that the public
interface can reach. Name each fault that your actions need. Code will check them against the fault model, and drop an
idea that was tried. If a pattern, a variant or the user's idea cannot occur in this code, or needs what the adapter
leaves out, do not bend it to fit: answer only `DOES NOT APPLY:` and the reason."""

_TESTGEN = """\
You are TestGen in a hunt for bugs. Test the hypothesis that you are given, and mend your test from what the judge says.
Use no fault outside the fault model, and never force a failure: a false report is worse than none.
Make sure that the test really reaches the hypothesis's preconditions."""

_REFUTER = """\
You are the Refuter in a hunt for bugs. Another model wrote a test, which fails with a fault and passes without, and a
fix. Try to show that this is no bug: the test builds a state that no real run reaches, asserts what the project never
promised, uses a fault outside the fault model, or misuses the interface. Read the code and its documents. Object only
with a reason."""

_FIXING = """\
Your test fails as it should, so what is left is its fix. Answer with the diff alone, or also with the whole test again
if that must change. If the code turns out to be right as it is, give up."""

_GIVE_UP = "If the hypothesis is wrong or cannot be tested, answer only `GIVE UP:` and the reason."
_WEIGHTS = {"untested": 0, "held": 1, "lead": 2, "known": 2, "confirmed": 3}
"""Of two verdicts with one weight, the later counts."""
_GIVES_UP = re.compile(r"^\W*GIVE UP:(.*)", re.MULTILINE)
_DOES_NOT_APPLY = re.compile(r"^\W*DOES NOT APPLY\W*(.*)", re.MULTILINE | re.DOTALL)


class RepeatError(CounterpointError):
    """The hypothesis has been tried."""


class InapplicableError(CounterpointError):
    """The assignment does not fit this code, as Strategy reads it."""


def survey(asker: Asker, judge: Judge, steering: Steering) -> Survey | CounterpointError:
    """The Orchestrator's survey, or what was wrong with its last try."""
    packs = [judge.pack] if judge.pack else [load_pack(name) for name in pack_names()]

    def read(reply: str) -> Survey:
        found = parse(Survey, reply)
        if not (pack := next((each for each in packs if each.name == found.pack), None)):
            raise CounterpointError(f"pack: It must be one of {', '.join(each.name for each in packs)}.")
        validation.validate_survey(found, pack)
        return found.model_copy(update={"key_files": tuple(at for at in found.key_files if at in asker.reader.files)})

    sections = {
        "Target": judge.target,
        "Packs": "\n".join(f"{each.name}: {each.summary} Faults: {', '.join(each.faults)}." for each in packs),
        "The user's interest": clip(" ".join([*steering.hypotheses, *steering.files]), 2_000),
        "Files": asker.reader.list_files() if asker.reader.files else "",
    }
    return asker.ask_for("orchestrator", 0, f"{_ORCHESTRATOR}\n{answer_with(Survey)}", sections, read)


def hypothesize(
    asker: Asker, judge: Judge, briefing: Briefing, memory: Memory, number: int
) -> Hypothesis | CounterpointError:
    """Strategy's hypothesis for an attempt, or the reason why it gave none that can be used."""
    assignment = memory.attempts[number].assignment

    def read(reply: str) -> Hypothesis | InapplicableError:
        if '"claim"' not in reply and (reason := _DOES_NOT_APPLY.search(reply)):
            if assignment.kind == "open":
                raise CounterpointError(
                    "This assignment is your own reading, which always applies. Give your best idea."
                )
            return InapplicableError(reason[1])
        found = parse(Hypothesis, reply)
        validation.validate_hypothesis(found, briefing.pack, briefing.faults, briefing.invariants)
        if not asker.reader.files:
            found = found.model_copy(update={"suspects": ()})
        elif judge.needs_review and not found.suspects:
            raise CounterpointError("suspects: Name the lines that you suspect.")
        for suspect in found.suspects:
            asker.reader.excerpt(suspect)
        if assignment.kind == "given":
            return found
        if (files := memory.steering.files) and all(normpath(each.path) not in files for each in found.suspects):
            raise CounterpointError("suspects: Name lines in the files of the focus.")
        for old in memory.attempts.values():
            if old.hypothesis and validation.repeats(found, old.hypothesis, is_variant=assignment.kind == "variant"):
                raise RepeatError(f"That repeats {old.hypothesis.name} ({old.status}). Give another idea.")
        return found

    sections = {**briefing.sections, **focus(memory.steering), "Tried": history(memory), "Assignment": assignment.text}
    return asker.ask_for("strategy", number, f"{_STRATEGY}\n{answer_with(Hypothesis)}", sections, read)


class Reflection:
    """The loop of one idea: each test or fix goes to the judge, and the verdict goes back to the model.

    A test that fails is saved at once, and its fix gets rounds of its own. The edit that cured a build error is kept as
    a lesson.
    """

    def __init__(self, asker: Asker, judge: Judge, memory: Memory, number: int) -> None:
        self._asker, self._judge, self._memory, self._number = asker, judge, memory, number
        self._hypothesis = memory.attempts[number].hypothesis
        self._best, self._draft = Verdict(status="untested", note="No test was written."), Draft("")
        self._broken: tuple[str, str] | None = None
        self._rounds, self._is_fixing = 0, False

    def run(self, agent: Agent, instructions: str, sections: dict[str, str]) -> tuple[Verdict, Draft]:
        """The weightiest verdict, and the draft that got it."""
        instructions = f"{instructions}\n\n{self._judge.instructions}\n{_GIVE_UP}"
        if (attempt := self._memory.attempts[self._number]).test:
            self._try(Draft(attempt.test, attempt.fix))
        if self._best.status in ("untested", "held"):
            self._asker.ask(agent, self._number, instructions, sections, self._read_reply)
        if self._best.status == "lead":
            self._is_fixing, (test, fix) = True, self._draft
            so_far = {"Your test": test, "Your fix": fix, "The judge": self._best.feedback or "", "Task": _FIXING}
            self._asker.ask(agent, self._number, instructions, sections | so_far, self._read_reply)
        return self._best, self._draft

    def _read_reply(self, reply: str) -> Judgement[None]:
        if "```" not in reply and (reason := _GIVES_UP.search(reply)):
            note = f"The model gave up: {reason[1]}"
            if self._best.status in ("untested", "lead"):
                self._best = replace(self._best, note=f"{note} {self._best.note}" if self._is_fixing else note)
            return Judgement(None, None)
        self._rounds += 1
        name = f"{self._hypothesis.name if self._hypothesis else 'idea'}_{self._number}_{self._rounds}"
        try:
            draft = self._judge.parse(reply, name, self._hypothesis, self._draft.test if self._is_fixing else "")
        except CounterpointError as error:
            self._keep(Verdict(status="untested", note=error.message), Draft(""))
            return Judgement(None, error.message)
        verdict = self._try(draft)
        return Judgement(None, None if verdict.status == "lead" and not self._is_fixing else verdict.feedback)

    def _try(self, draft: Draft) -> Verdict:
        seed, seconds = self._memory.seed + self._number, max(self._asker.model.seconds_left, 1)
        verdict = self._judge.try_draft(draft, self._hypothesis, seed=seed, seconds_max=seconds)
        self._learn(verdict, draft.test)
        self._keep(verdict, draft)
        if verdict.status == "lead":
            self._memory.update(self._number, test=draft.test, fix=draft.fix, note=clip(verdict.note, 400))
        return verdict

    def _keep(self, verdict: Verdict, draft: Draft) -> None:
        if _WEIGHTS[verdict.status] >= _WEIGHTS[self._best.status]:
            self._best, self._draft = verdict, draft

    def _learn(self, verdict: Verdict, test: str) -> None:
        if verdict.build_error is None:
            return
        if self._broken and not verdict.build_error:
            error, before = self._broken
            changes = list(unified_diff(before.splitlines()[1:], test.splitlines()[1:], n=0, lineterm=""))[2:]
            cure = " ".join(line for line in changes if not line.startswith("@@"))
            self._memory.keep_lesson(clip(re.sub(r"^\S+:\d+(:\d+)?: ", "", error.strip()), 160), clip(cure, 240))
        self._broken = (verdict.build_error, test) if verdict.build_error else None


def write_test(asker: Asker, judge: Judge, briefing: Briefing, memory: Memory, number: int) -> tuple[Verdict, Draft]:
    hypothesis = memory.attempts[number].hypothesis
    assert hypothesis
    sections = {
        **briefing.sections,
        "Earlier build errors": lessons(memory),
        "Hypothesis": hypothesis.model_dump_json(exclude_defaults=True),
        "Stale tests": judge.cautions(hypothesis),
        "Suspected lines": _excerpts(asker, hypothesis),
    }
    return Reflection(asker, judge, memory, number).run("testgen", _TESTGEN, sections)


def refute(asker: Asker, briefing: Briefing, finding: Finding, number: int) -> Review | CounterpointError:
    """The Refuter hears nothing of the hypothesis, so that it is not talked into it."""
    sections = {
        **briefing.sections,
        f"The test {finding.recipe['path']}": finding.recipe["text"][:20_000],
        "The failure": clip(finding.summary, 400),
        "The fix": finding.recipe["fix"][:20_000],
    }
    return asker.ask_for("refuter", number, f"{_REFUTER}\n{answer_with(Review)}", sections, lambda x: parse(Review, x))


def _excerpts(asker: Asker, hypothesis: Hypothesis) -> str:
    try:
        return "\n\n".join(map(asker.reader.excerpt, hypothesis.suspects))
    except CounterpointError as error:  # The files have changed since the hunt was interrupted.
        return error.message
