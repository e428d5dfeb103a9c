"""What a hunt found, and what it covered."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from counterpoint.hunter.findings import Finding


class ScenarioOutcome(NamedTuple):
    name: str
    reached: tuple[int, ...]
    """How many runs began it, and how many completed each of its phases."""
    hits: int
    """How many broke the invariant that it expects."""


@dataclass(frozen=True, kw_only=True)
class HuntResult:
    target: str
    pack: str | None
    findings: tuple[Finding, ...] = ()
    """The most convincing cause first, and those of one cause together."""
    runs: int = 0
    steps: int = 0
    seconds: float = 0.0
    coverage: dict[str, int] = field(default_factory=dict)
    """How often each thing happened, so that a hunt in which nothing did cannot look clean."""
    scenarios: tuple[ScenarioOutcome, ...] = ()
    checked: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    """The invariants for which the adapter observes too little."""
    unreplayed: tuple[str, ...] = ()
    """Breaches that did not come again on replay. They are no findings: the adapter is not deterministic."""
    interrupted: bool = False

    def to_json(self) -> dict[str, Any]:
        return {
            **vars(self),
            "findings": [finding.to_json() for finding in self.findings],
            "seconds": round(self.seconds, 3),
            "scenarios": [outcome._asdict() for outcome in self.scenarios],
        }


def by_cause(findings: list[Finding]) -> tuple[Finding, ...]:
    ranked = sorted(findings, key=lambda finding: finding.rank)
    causes = list(dict.fromkeys(finding.cause for finding in ranked))
    return tuple(sorted(ranked, key=lambda finding: causes.index(finding.cause)))
