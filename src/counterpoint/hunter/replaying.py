"""Replay a stored finding, on its own target or on another."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from counterpoint.errors import CounterpointError, Place
from counterpoint.files import StrPath
from counterpoint.hunter.adapter import AdapterError
from counterpoint.hunter.findings import read_finding
from counterpoint.hunter.jobs import Replay
from counterpoint.hunter.targets import is_from_registry, resolve
from counterpoint.hunter.workers import Workers
from counterpoint.trace import Trace


@dataclass(frozen=True, kw_only=True)
class ReplayResult:
    target: str
    invariant: str
    reproduced: bool
    summary: str
    trace: Trace
    skipped: int = 0
    """The steps that were not possible on this target."""
    others: tuple[str, ...] = ()
    """What else broke on the way."""

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), **self.trace.to_json()}


def replay(finding: StrPath, *, target: StrPath | None = None, knobs: Mapping[str, Any] | None = None) -> ReplayResult:
    """A finding may come from anyone, so it can by itself name only a release from a registry, or a file or folder
    under the current one. Any other target must be given."""
    stored, place = read_finding(finding), Place(str(finding))
    if target is None and not _is_trusted(stored["target"]):
        raise CounterpointError(f"It was found on {stored['target']}. Say where that is, with --target.", place)
    with Workers(resolve(str(target or stored["target"]), knobs)) as workers:
        try:
            replayed = workers.perform(Replay(stored))
        except AdapterError:
            raise
        except CounterpointError as error:
            raise CounterpointError(error.message, error.place or place) from None
    return ReplayResult(
        target=workers.target.name,
        invariant=stored["invariant"],
        reproduced=replayed.case is not None,
        summary=replayed.case.breach.summary if replayed.case else "The invariant held.",
        trace=replayed.trace,
        skipped=0 if replayed.case else replayed.skipped,
        others=tuple(f"{case.breach.signature}: {case.breach.summary}" for case in replayed.others),
    )


def _is_trusted(target: str) -> bool:
    from pathlib import Path

    return is_from_registry(target) or ("://" not in target and Path(target).exists())
