"""The judge of native tests: `go test`, `cargo test` and pytest, in a sandbox, each against its own control."""

from counterpoint.hunter.native.confirming import ConfirmResult, confirm, replay_test
from counterpoint.hunter.native.outcomes import SWITCH, Reason, Rejection
from counterpoint.hunter.native.repository import Repository, conventions
from counterpoint.hunter.native.sandbox import Limits

__all__ = [
    "SWITCH",
    "ConfirmResult",
    "Limits",
    "Reason",
    "Rejection",
    "Repository",
    "confirm",
    "conventions",
    "replay_test",
]
