"""Hold a log against a protocol."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from counterpoint.errors import CounterpointError, Place
from counterpoint.files import StrPath, read_text
from counterpoint.protocol import Protocol, load
from counterpoint.runtime.actions import Action
from counterpoint.runtime.entries import LOG_FORMAT, LOG_VERSION, Entry, Header
from counterpoint.runtime.monitor import Monitor, Refusal

LOG_BYTES_MAX = 500_000_000
_STEP_KEYS = ("kind", "agent", "verb", "arguments", "outcome")


@dataclass(frozen=True, kw_only=True)
class Audit:
    steps: int
    """How many steps keep to the protocol."""
    finished: bool
    line: int | None = None
    """The line of the log at which it leaves the protocol."""
    action: Action | None = None
    refusal: Refusal | None = None

    @property
    def conforms(self) -> bool:
        return self.refusal is None

    def to_json(self) -> dict[str, Any]:
        refusal = self.refusal.to_json() if self.refusal else {"reason": None, "message": None, "allowed": []}
        found = {"line": self.line, "action": self.action and self.action.to_json(), **refusal}
        return {
            "verdict": "conforms" if self.conforms else "departs",
            "steps": self.steps,
            "finished": self.finished,
            **found,
        }


def audit(
    protocol: Protocol | StrPath,
    log: StrPath,
    *,
    constants: Mapping[str, Any] | None = None,
    crashes: int | None = None,
) -> Audit:
    """Find the first step of a JSON Lines log that the protocol does not allow.

    The log's header, if it has one, gives the constants and the number of crashes, unless these arguments do.
    """
    monitor, steps, header = None, 0, None
    for line, data in _records(log):
        try:
            if monitor is None and isinstance(data, dict) and "format" in data:
                header = _header(data)
                continue
            # Of a log from elsewhere only the steps matter, whatever it calls a time or a key.
            action = Entry.from_json(
                {key: data[key] for key in _STEP_KEYS if key in data} if isinstance(data, dict) else data
            ).action
        except (ValueError, TypeError, SyntaxError) as error:
            raise CounterpointError(
                f"This is not a line of a log: {error}. Correct it.", Place(str(log), line)
            ) from None
        monitor = monitor or _monitor(protocol, header, constants, crashes)
        if action:
            try:
                outcome = monitor.observe(action)
            except CounterpointError as unknown_agent:
                outcome = Refusal("topology", unknown_agent.message, ())
            if isinstance(outcome, Refusal):
                return Audit(steps=steps, finished=False, line=line, action=action, refusal=outcome)
            monitor, steps = outcome, steps + 1
    return Audit(steps=steps, finished=(monitor or _monitor(protocol, header, constants, crashes)).finished)


def _records(log: StrPath) -> Iterator[tuple[int, Any]]:
    for line, text in enumerate(read_text(log, bytes_max=LOG_BYTES_MAX).text.split("\n"), 1):
        try:
            yield from [(line, json.loads(text))] if text.strip() else ()
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", "it is too large")
            raise CounterpointError(
                f"This is not JSON: {problem}. Write one object on each line.", Place(str(log), line)
            ) from None


def _header(data: dict[str, Any]) -> Header:
    if (data["format"], data.get("version")) != (LOG_FORMAT, LOG_VERSION):
        raise ValueError(f"this release reads {LOG_FORMAT} version {LOG_VERSION}, and a newer log needs an upgrade")
    header = Header(**{key: value for key, value in data.items() if key in Header.__dataclass_fields__})
    if type(header.crashes) is not int or not isinstance(header.constants, dict):
        raise ValueError('"crashes" must be a number, and "constants" an object')
    header.values()
    return header


def _monitor(
    protocol: Protocol | StrPath, header: Header | None, constants: Mapping[str, Any] | None, crashes: int | None
) -> Monitor:
    if not isinstance(protocol, Protocol):
        protocol = load(protocol, constants={**(header.values() if header else {}), **(constants or {})})
    if crashes is None:
        crashes = header.crashes if header else 0
    return Monitor.start(protocol, crashes=crashes, timeouts=header.timeouts if header else True)
