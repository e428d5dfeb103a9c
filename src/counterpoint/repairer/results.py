"""What a repair gives back."""

import difflib
from dataclasses import dataclass
from typing import Any, NamedTuple

from counterpoint.checker import CheckResult
from counterpoint.llm import Usage


class Edit(NamedTuple):
    kind: str
    """The kind of violation that it answers."""
    reason: str


@dataclass(frozen=True, kw_only=True)
class RepairResult:
    original: str
    text: str
    """The repaired protocol, or the original if there was nothing to repair or nothing was found."""
    before: CheckResult
    after: CheckResult
    """The check of `text`."""
    edits: tuple[Edit, ...] = ()
    tried: int = 0
    reason: str | None = None
    """Why a protocol that is not verified was left as it is."""
    usage: Usage | None = None
    """What a model cost, if one was asked."""

    @property
    def repaired(self) -> bool:
        return bool(self.edits)

    @property
    def diff(self) -> str:
        old, new = (
            [f"{line}\n" for line in text.removesuffix("\n").split("\n")] for text in (self.original, self.text)
        )
        return "".join(difflib.unified_diff(old, new, self.before.path, self.before.path, n=2))

    def to_json(self) -> dict[str, Any]:
        return {
            "file": self.before.path,
            "repaired": self.repaired,
            "verdict": self.after.verdict.value,
            "edits": [edit._asdict() for edit in self.edits],
            "diff": self.diff,
            "tried": self.tried,
            "reason": self.reason,
            "usage": self.usage and self.usage.to_json(),
            "before": self.before.to_json(),
            "after": self.after.to_json(),
        }
