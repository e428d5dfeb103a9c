"""Judge one file, or one stored finding, against a repository."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from counterpoint.files import StrPath, read_text
from counterpoint.hunter.findings import Finding
from counterpoint.hunter.native.evidence import Recipe
from counterpoint.hunter.native.outcomes import Rejection
from counterpoint.hunter.native.repository import RUNNERS, TEST_BYTES_MAX, Repository
from counterpoint.hunter.native.sandbox import Limits


@dataclass(frozen=True, kw_only=True)
class ConfirmResult:
    repository: str
    language: str
    findings: tuple[Finding, ...]
    rejected: tuple[Rejection, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            "repository": self.repository,
            "language": self.language,
            "findings": [finding.to_json() for finding in self.findings],
            "rejected": [rejection.to_json() for rejection in self.rejected],
        }


def confirm(
    repository: StrPath,
    test: StrPath,
    *,
    path: str | None = None,
    out: StrPath | None = None,
    sandbox: bool = True,
    seconds_max: float = Limits.seconds_max,
    python: StrPath | None = None,
) -> ConfirmResult:
    """Judge each test in the file `test`, in a copy of the repository. `path` is where in the copy the file goes.

    With `out`, each finding's files are written to that folder. `seconds_max` is for one run of one test.
    """
    text = read_text(test, bytes_max=TEST_BYTES_MAX).text
    file, top = Path(test).resolve(), Path(repository).resolve()
    inside = file.relative_to(top).as_posix() if file.is_relative_to(top) else None
    runner = next((each for each in RUNNERS.values() if file.suffix == each.suffixes[0]), None)
    with Repository(
        repository,
        sandbox=sandbox,
        limits=Limits(seconds_max=seconds_max),
        language=runner.name if runner else None,
        python=python,
        without=inside,
    ) as opened:
        verdicts = opened.judge_each(path or inside or opened.home_for(file.name, text), text)
    findings = [verdict for verdict in verdicts if isinstance(verdict, Finding)]
    if out is not None:
        from counterpoint.hunter.reports import write_finding

        findings = [write_finding(finding, Path(out)) for finding in findings]
    rejected = tuple(verdict for verdict in verdicts if isinstance(verdict, Rejection))
    return ConfirmResult(
        repository=str(repository), language=opened.language, findings=tuple(findings), rejected=rejected
    )


def replay_test(
    recipe: Mapping[str, Any],
    repository: StrPath,
    *,
    sandbox: bool = True,
    seconds_max: float = Limits.seconds_max,
    python: StrPath | None = None,
) -> Finding | Rejection:
    """Judge a finding's test again. Only the reason "passes" says that the bug is gone: any other leaves it open."""
    language, path, function, text = Recipe.from_json(recipe)
    limits = Limits(seconds_max=seconds_max)
    with Repository(
        repository, sandbox=sandbox, limits=limits, language=language, python=python, without=path
    ) as opened:
        return opened.judge_each(path, text, only=function)[0]
