"""What a run of a test did, and why a test is turned down."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from counterpoint.errors import Place

SWITCH = "COUNTERPOINT_FAULT"

Reason = Literal[
    "not-a-test",
    "edits-source",
    "tampers",
    "build-failed",
    "timeout",
    "over-limit",
    "no-result",
    "passes",
    "not-an-assertion",
    "target-not-run",
    "control-failed",
    "flaky",
    "check-not-reached",
    "checks-the-switch",
    "same-execution",
]


@dataclass(frozen=True, kw_only=True)
class Rejection:
    reason: Reason
    message: str
    """What was wrong and what to do, for the test's author."""
    log: str = ""
    """Build errors, a stack trace or output, trimmed. The test wrote some of it, so it is not to be believed."""
    test: str = ""
    """The file, and after `::` the function if the rejection is about one."""

    def to_json(self) -> dict[str, Any]:
        return {"test": self.test, "reason": self.reason, "message": self.message, "log": self.log}


class Rejected(Exception):
    """Ends a judgement early. It never leaves this package."""

    def __init__(self, reason: Reason, message: str, log: str = "") -> None:
        super().__init__(message)
        self.rejection = Rejection(reason=reason, message=message, log=trimmed(log))


@dataclass(frozen=True, kw_only=True)
class Failure:
    kind: str
    """"assertion" if the runner calls it that. Otherwise "panic", or the class of the exception."""
    stack: tuple[Place, ...]
    """The frames that are in the repository, innermost first."""
    message: str = field(default="", compare=False)
    """Addresses and times make this differ between failures that are the same."""


@dataclass(frozen=True, kw_only=True)
class Run:
    status: Literal["passed", "failed", "skipped", "unknown"]
    failure: Failure | None = None
    counts: Mapping[Place, int] = field(default_factory=dict)
    """How often each line or block of the repository ran, the test's own included."""
    log: str = ""


_NOISE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")
_LINES_HEAD, _LINES_TAIL, _COLUMNS_MAX, _CHARACTERS_MAX = 35, 25, 240, 4_000


def trimmed(log: str) -> str:
    """Keep both ends: compilers put what matters first, and test runners last."""
    lines: list[str] = []
    for line in _NOISE.sub("", log).split("\n"):
        if (line := line[:_COLUMNS_MAX].rstrip()) and line not in lines[-1:]:
            lines.append(line)
    head, tail = _LINES_HEAD, _LINES_TAIL
    while True:
        left_out = len(lines) - head - tail
        text = "\n".join([*lines[:head], f"[{left_out:,} lines left out]", *lines[-tail:]] if left_out > 0 else lines)
        if len(text) <= _CHARACTERS_MAX:
            return text
        head, tail = head * 3 // 4, tail * 3 // 4
