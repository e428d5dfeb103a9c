"""Violations as SARIF 2.1.0, for code scanning."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from counterpoint.errors import Place
from counterpoint.trace.model import Trace, Violation


class Alert(NamedTuple):
    rule: str
    message: str
    place: Place
    level: Literal["error", "warning"] = "error"
    trace: Trace | None = None

    @classmethod
    def of(cls, violation: Violation, path: str) -> "Alert":
        return cls(violation.kind, violation.cause, Place(path, violation.line or 0), trace=violation.trace)


def sarif(alerts: Iterable[Alert], *, version: str) -> dict[str, Any]:
    results = [_result(alert) for alert in alerts]
    rules = [{"id": rule, "shortDescription": {"text": rule}} for rule in sorted({each["ruleId"] for each in results})]
    driver = {"name": "Counterpoint", "version": version, "rules": rules}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    }


def _result(alert: Alert) -> dict[str, Any]:
    result = {
        "ruleId": alert.rule,
        "level": alert.level,
        "message": _message(alert.message),
        "locations": [_location(alert.place)],
    }
    if alert.trace and (events := (*alert.trace.events, *alert.trace.waiting)):
        flows: dict[str, list[Any]] = {}
        for order, event in enumerate(events, 1):
            location = _location(Place(alert.place.path, event.line or 0))
            location["message"] = _message(f"{event.agent} {event.text}")
            flows.setdefault(event.agent, []).append({"executionOrder": order, "location": location})
        result["codeFlows"] = [{"threadFlows": [{"id": agent, "locations": steps} for agent, steps in flows.items()]}]
    return result


def _message(text: str) -> dict[str, str]:
    """In a SARIF message `[text](target)` is a link, and a protocol's text must not make one."""
    return {"text": text.replace("](", "] (")}


def _location(place: Place) -> dict[str, Any]:
    path = Path(place.path).absolute()
    uri = quote(path.relative_to(Path.cwd()).as_posix()) if path.is_relative_to(Path.cwd()) else path.as_uri()
    region = {"startLine": place.line or 1, **({"startColumn": place.column} if place.column else {})}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
