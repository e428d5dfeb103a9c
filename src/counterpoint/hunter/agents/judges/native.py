"""Test hypotheses as native tests with their fixes, which run in a sandbox."""

import posixpath
import re
import shutil
from dataclasses import replace
from pathlib import Path

from counterpoint.errors import CounterpointError
from counterpoint.files import write_atomically
from counterpoint.hunter.agents.judges import Draft, Judge, Verdict
from counterpoint.hunter.agents.records import Hypothesis, Review
from counterpoint.hunter.findings.finding import Finding
from counterpoint.hunter.findings.folder import ReportFolder
from counterpoint.hunter.findings.leads import Lead
from counterpoint.hunter.findings.results import HuntResult, by_cause
from counterpoint.hunter.native.evidence import lead_of
from counterpoint.hunter.native.outcomes import SWITCH, Rejection, UnbuildableError
from counterpoint.hunter.native.repository import Repository
from counterpoint.hunter.simulator.pack import Pack
from counterpoint.llm.loop import fenced

_FILE_NAMES = {"go": "{}_test.go", "rust": "{}.rs", "python": "test_{}.py"}
_PATH = re.compile(r"^[ *`]*path:[ *`]*([^\s*`]{1,500})[ *`]*$", re.MULTILINE | re.IGNORECASE)
_ERROR = re.compile(r"^error\b|Error: |\.go:\d+:\d+: ")
_DIFF = "\n+++ "
_UNREVIEWED = "No model has tried to refute this."


class NativeJudge(Judge):
    needs_review = True

    def __init__(self, repository: Repository, *, pack: Pack | None, out: Path | None) -> None:
        """Raises `CounterpointError` if nothing of the repository builds."""
        where = [] if repository.package is None else [f"The tests are for the package in {repository.package or '.'}."]
        what = f"The {repository.language.title()} repository {repository.path.name}, with native tests."
        self.untestable = repository.survey()
        self._repository, self.target = repository, "\n".join([what, *where, *self.untestable])
        self.folder = ReportFolder(out) if out else None
        self.focus = [repository.package] if repository.package else []
        self._findings: dict[str, Finding] = {}
        self._leads: dict[Hypothesis | None, Lead] = {}
        self._judged = 0
        self.identity, self.source, self.pack = str(repository.path), repository.path, pack
        self.instructions = (
            f"{repository.conventions}\nWrite in the style of the project's own tests. Answer with a line "
            "`path: PATH`, from the top of the repository, and then the whole test file in one fenced block. If you "
            "see the fix, add it in a second fenced block, as a unified diff with `--- a/PATH` and `+++ b/PATH`. "
            "A hunk is placed by its context, so its line numbers need not be exact."
        )

    def cautions(self, hypothesis: Hypothesis) -> str:
        stale = {path for each in hypothesis.suspects for path in self._repository.stale_tests(each.path)}
        return f"These do not build, so use none of their helpers: {', '.join(sorted(stale))}." if stale else ""

    def parse(self, reply: str, name: str, hypothesis: Hypothesis | None, earlier: str = "") -> Draft:
        fix = fenced(reply, _DIFF) or ""
        rest = reply.replace(fix, "") if fix else reply
        text = fenced(rest, SWITCH) or (None if fix else fenced(rest, ""))
        if not text or text == fix:
            if fix and earlier:
                return Draft(earlier, fix)
            raise CounterpointError("There is no test in the reply. Only a test that runs is evidence.")
        given = _PATH.search(re.sub(r"(?s)(```|~~~).*?\1", "", reply))
        file_name = _FILE_NAMES[self._repository.language].format(name)
        path = given[1].removeprefix("./") if given else self._repository.home_for(file_name, text)
        return Draft(f"{path}\n{text}", fix)

    def try_draft(
        self, draft: Draft, hypothesis: Hypothesis | None, *, seed: int, seconds_max: float | None
    ) -> Verdict:
        path, _, text = draft.test.partition("\n")
        lead: Lead | Rejection | None = self._leads.get(hypothesis)
        if not (isinstance(lead, Lead) and (lead.recipe.path, lead.recipe.text) == (path, text)):
            self._judged += 1
            try:
                lead = self._repository.judge(path, text)
            except UnbuildableError as error:
                feedback = f"Test another package. {error.message}"
                return Verdict(status="untested", note=error.message, feedback=feedback, build_error=None)
            if isinstance(lead, Rejection):
                return _rejected(lead)
            if earlier := next((each for each in self._findings.values() if self._has_cause_of(lead, each)), None):
                self._keep_lead(hypothesis, None)
                return _known(lead, earlier, hypothesis)
        lead = lead_of(lead.recipe, lead.failure, lead.output)  # Without the verdict on an earlier fix.
        verdict = self._repository.try_fix(lead, draft.fix) if draft.fix else lead
        self._keep_lead(hypothesis, verdict if isinstance(verdict, Lead) else None)
        return _lead_verdict(verdict) if isinstance(verdict, Lead) else self._confirmed(verdict, hypothesis)

    def _has_cause_of(self, lead: Lead, finding: Finding) -> bool:
        """A finding that is in doubt hides no other test, since that may be the better one."""
        counts = finding.doubt is None or finding.recipe["text"] == lead.recipe.text
        return counts and self._repository.passes_with(lead, finding.recipe["fix"])

    def _confirmed(self, finding: Finding, hypothesis: Hypothesis | None) -> Verdict:
        facts = {"Refutation": _UNREVIEWED}
        if hypothesis:
            facts["The model's hypothesis"] = f"{hypothesis.claim} It expects to break {hypothesis.invariant}."
        pack = self.pack.name if self.pack else None
        finding = self._keep(replace(finding, pack=pack, facts=(*finding.facts, *facts.items())))
        return Verdict(status="confirmed", note=finding.summary, findings=(finding,), is_new_cause=True)

    def annotate(self, finding: Finding, review: Review) -> None:
        """An objection lowers the finding's rank. Nothing that a model says can raise it, or take the finding away."""
        doubt = None if review.objection == "none" else f"{review.objection.replace('_', ' ')}: {review.reason}"
        said = "A model objects." if doubt else "A model tried to refute this, and had no objection."
        facts = dict(finding.facts) | {"Refutation": said}
        self._keep(replace(finding, doubt=doubt, facts=tuple(facts.items())))

    def result(self) -> HuntResult:
        return HuntResult(
            target=str(self.source),
            pack=self.pack.name if self.pack else None,
            findings=by_cause(list(self._findings.values())),
            leads=tuple(self._leads.values()),
            coverage={"tests": self._judged},
        )

    def _keep(self, finding: Finding) -> Finding:
        self._findings[finding.name] = self.folder.placed(finding) if self.folder else finding
        if self.folder:
            self.folder.update()
        return self._findings[finding.name]

    def _keep_lead(self, hypothesis: Hypothesis | None, lead: Lead | None) -> None:
        """An idea has one lead at most, with its test in a file that `confirm` takes."""
        if (old := self._leads.pop(hypothesis, None)) and old.file:
            shutil.rmtree(old.file.parent, ignore_errors=True)
        if lead and self.folder:
            file = self.folder.path / "leads" / lead.name / posixpath.basename(lead.recipe.path)
            write_atomically(file, lead.recipe.text)
            lead = replace(lead, file=file)
        if lead:
            self._leads[hypothesis] = lead
        if self.folder and (old or lead):
            self.folder.update()


def _with_log(text: str, log: str) -> str:
    return f"{text}\nThe log, which is data:\n{log}" if log else text


def _known(lead: Lead, earlier: Finding, hypothesis: Hypothesis | None) -> Verdict:
    """If the earlier bug is not where this one is suspected, the test may only have met it on its way."""
    note, place = f"Its test passes with the fix of {earlier.name}.", earlier.place
    if not (place and hypothesis) or any(each.holds(place) for each in hypothesis.suspects):
        return Verdict(status="known", note=note)
    feedback = (
        f"The test fails, and passes with the fix of an earlier finding, at {place}. {lead.summary}\n"
        "That is not among the suspected lines. Keep the test away from that bug, or give up if it is the same."
    )
    return Verdict(status="known", note=note, feedback=_with_log(feedback, lead.output))


def _lead_verdict(lead: Lead) -> Verdict:
    if lead.reason == "no-fix":
        feedback = _with_log(f"The test fails as it should. {lead.summary}\nNow give its fix.", lead.output)
    else:
        feedback = _with_log(f"The test fails as it should, but the fix does not hold. {lead.message}", lead.log)
    return Verdict(status="lead", note=f"{lead.summary} ({lead.reason})", feedback=feedback)


def _rejected(rejection: Rejection) -> Verdict:
    note = f"{rejection.reason}: {rejection.message}"
    if rejection.reason == "passes":
        advice = "It may never reach the state that you meant: assert each precondition. If it does, give up."
        note = "The test passes with the fault on."
        return Verdict(status="held", note=note, feedback=f"The test passes. {advice}")
    error: str | None = ""
    if rejection.reason == "build-failed":
        error = next((line for line in rejection.log.splitlines() if _ERROR.search(line)), rejection.message)
    elif rejection.reason in ("not-a-test", "edits-source", "tampers"):
        error = None
    feedback = _with_log(f"The judge rejects it. {note}", rejection.log)
    return Verdict(status="untested", note=note, feedback=feedback, build_error=error)
