"""From a counterexample to the smallest edit that verifies and keeps the requirements."""

from counterpoint.repairer.results import Edit, RepairResult
from counterpoint.repairer.search import repair

__all__ = ["Edit", "RepairResult", "repair"]
