"""Search every schedule of a protocol."""

from counterpoint.checker.checking import check
from counterpoint.checker.results import CheckResult, Counterexample, Limits, Progress, Verdict

__all__ = ["CheckResult", "Counterexample", "Limits", "Progress", "Verdict", "check"]
