"""The Orchestrator keeps the state and the budget, and takes each idea through Strategy, TestGen and the judge."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import fields

from counterpoint.errors import CounterpointError
from counterpoint.hunter.agents import roles
from counterpoint.hunter.agents.asking import Asker
from counterpoint.hunter.agents.briefing import Briefing, brief
from counterpoint.hunter.agents.judges import Draft, Judge, Verdict
from counterpoint.hunter.agents.memory import Memory
from counterpoint.hunter.agents.planning import Planner
from counterpoint.hunter.agents.records import TESTED, Pattern, Review, clip
from counterpoint.hunter.agents.results import Ending, ModelHuntResult
from counterpoint.hunter.findings.results import UNFINISHED
from counterpoint.hunter.packs import load_pack
from counterpoint.llm import BudgetExceededError, ModelError, ReplyError, Usage

_UNTESTED_IN_A_ROW_MAX = 5
_ENDS = {roles.RepeatError: "repeated", roles.InapplicableError: "inapplicable"}


class Orchestrator:
    """Runs one hunt. `admits` chooses among the pack's patterns by name, and `started` is when the hunt began."""

    def __init__(
        self, asker: Asker, judge: Judge, memory: Memory, *, admits: Callable[[str], bool], started: float
    ) -> None:
        self._asker, self._judge, self._memory, self._admits = asker, judge, memory, admits
        self._verdicts: dict[int, Verdict] = {}
        """Those that made findings, by attempt."""
        self._ending: Ending = "running"
        self._reason = ""
        self._started = started

    def run(self, hypotheses_max: int, *, is_enough: Callable[[], bool] = lambda: False) -> None:
        """`is_enough` is asked after each hypothesis."""
        try:
            self._ending, self._reason = self._hunt(hypotheses_max, is_enough)
        except BudgetExceededError as error:
            self._ending, self._reason = "budget", error.message
        except ModelError as error:
            if not self._memory.spending():
                raise
            if isinstance(error, ReplyError) and (number := self._unfinished()):  # A resumed hunt would meet it again.
                status = "lead" if self._memory.attempts[number].test else "untested"
                self._memory.update(number, status=status, note=clip(error.message, 400))
            self._ending, self._reason = "model", error.message
        except KeyboardInterrupt:
            self._ending, self._reason = "interrupted", "It was interrupted."

    def _hunt(self, hypotheses_max: int, is_enough: Callable[[], bool]) -> tuple[Ending, str]:
        judge, memory = self._judge, self._memory
        if not memory.survey and not memory.attempts and (self._asker.reader.files or not judge.pack):
            found = roles.survey(self._asker, judge, memory.steering)
            if not isinstance(found, CounterpointError):
                memory.keep_survey(found)
            elif not judge.pack:
                return "stuck", f'The model gave no survey, and was told: "{found.message}" Name a pack with --pack.'
        if not judge.pack:
            if not memory.survey:
                raise CounterpointError("This hunt began with --pack. Give that again.")
            judge.pack = load_pack(memory.survey.pack)
        briefing = brief(judge, judge.pack, memory.survey)
        if not briefing.invariants:
            raise CounterpointError(f"No invariant of the pack {judge.pack.name} can be judged here. Use another.")
        self._judge_again(briefing)
        planner, untested = Planner(judge, briefing, memory, self._admits), 0
        while (number := self._unfinished()) or len(memory.attempts) < hypotheses_max or planner.has_given():
            self._asker.model.check_budget()
            number = number or memory.assign(planner.next(self._with_new_cause()))
            self._attempt(briefing, number)
            status = memory.attempts[number].status
            untested = 0 if status in TESTED else untested + (status != "inapplicable")
            if is_enough():
                break
            if untested == _UNTESTED_IN_A_ROW_MAX:
                return "stuck", f"The last {untested} ideas led to no test that could be judged. Try another model."
        return "done", "To try more hypotheses, raise --hypotheses-max."

    def _unfinished(self) -> int | None:
        return next((number for number, each in self._memory.attempts.items() if each.status == "open"), None)

    def _with_new_cause(self) -> list[int]:
        reviews = {
            number: self._memory.attempts[number].review for number, t in self._verdicts.items() if t.is_new_cause
        }
        return [number for number, review in reviews.items() if not review or review.objection == "none"]

    def _judge_again(self, briefing: Briefing) -> None:
        """Judge again the findings and leads from before a resumption. The target may have changed."""
        memory = self._memory
        for number, attempt in list(memory.attempts.items()):
            if attempt.was_confirmed or attempt.status == "lead":
                seed, draft = memory.seed + number, Draft(attempt.test, attempt.fix)
                verdict = self._judge.try_draft(draft, attempt.hypothesis, seed=seed, seconds_max=None)
                # A finding that has no fix, or whose fix no longer holds, goes back to TestGen.
                status = "open" if verdict.status == "lead" and attempt.was_confirmed else verdict.status
                was_confirmed = attempt.was_confirmed or bool(verdict.findings)
                memory.update(number, status=status, note=clip(verdict.note, 400), was_confirmed=was_confirmed)
                if verdict.findings:
                    self._verdicts[number] = verdict
        for number in sorted(self._verdicts, key=lambda number: memory.attempts[number].review is None):
            self._review_and_learn(briefing, number)

    def _attempt(self, briefing: Briefing, number: int) -> None:
        asker, judge, memory = self._asker, self._judge, self._memory
        if not memory.attempts[number].hypothesis:
            found = roles.hypothesize(asker, judge, briefing, memory, number)
            if isinstance(found, CounterpointError):
                memory.update(number, status=_ENDS.get(type(found), "refused"), note=clip(found.message, 400))
                return
            memory.update(number, hypothesis=found)
        verdict, (test, fix) = roles.write_test(asker, judge, briefing, memory, number)
        note = clip(verdict.note, 400)
        memory.update(
            number, status=verdict.status, note=note, test=test, fix=fix, was_confirmed=bool(verdict.findings)
        )
        if verdict.findings:
            self._verdicts[number] = verdict
            self._review_and_learn(briefing, number)

    def _review_and_learn(self, briefing: Briefing, number: int) -> None:
        memory, verdict = self._memory, self._verdicts[number]
        if self._judge.needs_review:
            review = memory.attempts[number].review or roles.refute(self._asker, briefing, verdict.findings[0], number)
            if isinstance(review, Review):
                memory.update(number, review=review)
                self._judge.annotate(verdict.findings[0], review)
        hypothesis = memory.attempts[number].hypothesis
        # The search can stumble on a bug that has nothing to do with the hypothesis, which then teaches nothing.
        broken = {finding.invariant for finding in verdict.findings}
        if (
            hypothesis
            and number in self._with_new_cause()
            and (self._judge.needs_review or hypothesis.invariant in broken)
        ):
            pattern = Pattern(name=f"learned {hypothesis.name}", idea=hypothesis.claim, invariant=hypothesis.invariant)
            memory.keep_pattern(briefing.pack.name, pattern)

    def result(self) -> ModelHuntResult:
        found = self._judge.result()
        by_agent, by_attempt = defaultdict[str, Usage](Usage), defaultdict[int, Usage](Usage)
        for number, agent, usage in self._memory.spending():
            by_agent[agent] += usage
            by_attempt[number] += usage
        origins: dict[object, int] = {}
        for number, verdict in self._verdicts.items():
            for finding in verdict.findings:
                origins |= {finding.name: number, (finding.cause, finding.invariant): number}
        numbers = {f.name: origins.get(f.name) or origins.get((f.cause, f.invariant)) for f in found.findings}
        plain = {each.name: getattr(found, each.name) for each in fields(found)}
        plain |= {"seconds": time.monotonic() - self._started, "interrupted": self._ending == "interrupted"}
        plain["stopped"] = None if self._ending in ("done", "budget") else self._reason or UNFINISHED
        plain["checked"] = found.checked if found.runs else ()
        attempts = tuple(self._memory.attempts.values())
        tested = {each.assignment.topic for each in attempts if each.status in TESTED}
        return ModelHuntResult(
            **plain,
            ending=self._ending,
            reason=self._reason,
            survey=self._memory.survey,
            attempts=attempts,
            untested=tuple(each for each in self._memory.steering.hypotheses if each not in tested),
            untestable=tuple(self._judge.untestable),
            usage_by_agent=dict(by_agent),
            usage_by_finding={name: by_attempt[number] for name, number in numbers.items() if number},
        )
