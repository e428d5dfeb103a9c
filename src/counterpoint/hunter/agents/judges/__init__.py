"""The judges to which the agents hand their tests: the simulator, and the judge of native tests."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from counterpoint.hunter.agents.records import Hypothesis, Review, Status
from counterpoint.hunter.findings.finding import Finding
from counterpoint.hunter.findings.folder import ReportFolder
from counterpoint.hunter.findings.results import HuntResult
from counterpoint.hunter.scenarios.format import Scenario
from counterpoint.hunter.simulator.pack import Pack


class Draft(NamedTuple):
    """What a model wrote, as text that can be stored."""

    test: str
    fix: str = ""


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """A judge's verdict on one scenario or test."""

    status: Status
    note: str
    feedback: str | None = None
    """What its author could mend, if anything."""
    build_error: str | None = ""
    """The line that says why it does not build. Empty if it builds, and `None` if that is not known."""
    findings: tuple[Finding, ...] = ()
    """Those that are new."""
    is_new_cause: bool = False


class Judge(ABC):
    """All that the agents know of a judge."""

    identity: str
    """The same for two hunts if one can resume the other."""
    source: Path | None
    """The folder of the target's code."""
    focus: Sequence[str] = ()
    """The part of it that is under test, if not all is."""
    folder: ReportFolder | None
    pack: Pack | None
    """`None` until a survey has chosen one."""
    target: str
    """The target, for a prompt."""
    left_out = ""
    """What no test here can reach, for a prompt."""
    untestable: Sequence[str] = ()
    """A sentence on each part of the target that is broken."""
    instructions: str
    """How to write a test here."""
    needs_review: bool
    """Whether a finding rests on an assertion that a model wrote."""

    def suits(self, pattern: Scenario) -> bool:
        return True

    def cautions(self, hypothesis: Hypothesis) -> str:
        """What the author of this one test should know, for a prompt."""
        return ""

    def faults(self, pack: Pack, surveyed: Collection[str]) -> list[str]:
        """Those that the target claims to survive."""
        return [name for name in pack.faults if name in surveyed or not surveyed]

    def invariants(self, pack: Pack) -> list[str]:
        """Those that can be judged."""
        return list(pack.invariants)

    @abstractmethod
    def parse(self, reply: str, name: str, hypothesis: Hypothesis | None, earlier: str = "") -> Draft:
        """Read a model's reply, in which a fix alone is for the `earlier` test. Raises with what to mend."""

    @abstractmethod
    def try_draft(
        self, draft: Draft, hypothesis: Hypothesis | None, *, seed: int, seconds_max: float | None
    ) -> Verdict:
        """Run it. Raises `CounterpointError` only if no test could be judged any more."""

    def annotate(self, finding: Finding, review: Review) -> None:
        raise AssertionError("Only a finding that needs review gets one.")

    @abstractmethod
    def result(self) -> HuntResult:
        """All that the judge has found so far."""
