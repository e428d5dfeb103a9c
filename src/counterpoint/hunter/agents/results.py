"""What a hunt with a model found, what it tried, and what that cost."""

from dataclasses import dataclass, field
from typing import Any, Literal

from counterpoint.hunter.agents.records import TESTED, Attempt, Survey, clip
from counterpoint.hunter.findings.results import HuntResult
from counterpoint.llm import Usage

Ending = Literal["running", "done", "budget", "stuck", "model", "interrupted"]


@dataclass(frozen=True, kw_only=True)
class ModelHuntResult(HuntResult):
    """A `HuntResult` with the agents' ideas, what came of each, and the tokens spent."""

    ending: Ending = "running"
    reason: str = ""
    """Why it ended, and how to go on."""
    survey: Survey | None = None
    attempts: tuple[Attempt, ...] = ()
    untested: tuple[str, ...] = ()
    """The user's hypotheses on which the judge gave no verdict."""
    untestable: tuple[str, ...] = ()
    """A sentence on each part of a repository that is broken."""
    usage_by_agent: dict[str, Usage] = field(default_factory=dict)
    """Since the hunt began, also before a resumption."""
    usage_by_finding: dict[str, Usage] = field(default_factory=dict)
    """That of the one attempt which led to it. Findings of the same attempt show the same."""

    @property
    def usage(self) -> Usage:
        return sum(self.usage_by_agent.values(), Usage())

    @property
    def tested(self) -> int:
        """The hypotheses on which the judge gave a verdict."""
        return sum(attempt.status in TESTED for attempt in self.attempts)

    def _untried(self) -> list[str]:
        """A scenario that stuck is no gap here: it was a draft, which its agent went on to correct."""
        if not self.tested:
            return [] if self.stopped else [f"No hypothesis was tested. {self.reason}"]
        return [f"Your hypothesis was not tested: {clip(each, 200)}" for each in self.untested]

    def to_json(self) -> dict[str, Any]:
        return {
            **super().to_json(),
            "survey": self.survey and self.survey.model_dump(mode="json"),
            "attempts": [attempt.model_dump(mode="json") for attempt in self.attempts],
            "usage": self.usage.to_json(),
            "usage_by_agent": {name: usage.to_json() for name, usage in self.usage_by_agent.items()},
            "usage_by_finding": {name: usage.to_json() for name, usage in self.usage_by_finding.items()},
        }
