"""A proof as a `Finding`, and the recipe that judges it again."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from counterpoint.errors import CounterpointError, Place
from counterpoint.hunter.findings import Finding
from counterpoint.hunter.native.outcomes import SWITCH, trimmed
from counterpoint.hunter.native.verdict import RUNS, Proof
from counterpoint.trace import Event, Listing, Trace

_VERSION = 1
_REVIEW = "A person should review this. The test's author chose what to assert, and the target may not promise it."


class Recipe(NamedTuple):
    language: str
    path: str
    function: str
    text: str

    def to_json(self) -> dict[str, Any]:
        return {"version": _VERSION, **self._asdict()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Recipe":
        if data.get("version") != _VERSION:
            raise CounterpointError(f"This release reads only version {_VERSION} of a test's recipe. Upgrade it.")
        for key in cls._fields:
            if not isinstance(data.get(key), str):
                raise CounterpointError(f"The recipe has no usable {key!r}. Give the finding as it was written.")
        return cls(*(data[key] for key in cls._fields))


def finding_of(proof: Proof, recipe: Recipe, *, target: str, sandbox: str) -> Finding:
    failure = proof.failure
    site = failure.stack[0] if proof.in_target else next(at for at in failure.stack if at.path == recipe.path)
    said = trimmed(failure.message).partition("\n")[0].removeprefix("AssertionError: ").strip()
    what = f"The target {'panics' if failure.kind == 'panic' else 'raises an exception'}"
    what = what if proof.in_target else f"An assertion of {recipe.function} fails"
    lines = list(dict.fromkeys(Place(at.path, at.line) for at in proof.differing))
    weights = Counter(line.path for line in lines)
    if not proof.in_target:
        lines.sort(key=lambda line: -weights[line.path])  # The file in which most differs is the one to look at.
    parting = hashlib.sha256(repr(lines).encode()).hexdigest()[:6]
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:6]
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", recipe.function.rpartition("::")[2]).lower()
    facts = {
        "Review": _REVIEW,
        "Test": f"{recipe.path}::{recipe.function}",
        "Runs": f"It failed {RUNS} times of {RUNS} with {SWITCH}=1, and passed {RUNS} of {RUNS} with {SWITCH}=0.",
        "Runs part at": ", ".join(map(str, lines[:8])) + (f" and {len(lines) - 8} more" if len(lines) > 8 else ""),
        "Sandbox": sandbox,
    }
    return Finding(
        name="-".join([*re.findall(r"[a-z0-9]+", words.removeprefix("test")[:60]), digest]),
        target=target,
        pack=None,
        invariant="panic" if proof.in_target else "assertion",
        # The judge cannot tell whether a client sees what is asserted.
        grade="harm" if proof.in_target else "internal",
        evidence="tested",
        summary=f"{what} at {site}{f': {said}' if said else '.'}",
        cause=f"{failure.kind} at {site}" if proof.in_target else f"{failure.kind} in {lines[0].path} ({parting})",
        steps=len((trace := _trace(proof, recipe)).events),
        trace=trace,
        recipe=recipe.to_json(),
        facts=tuple(facts.items()),
        place=lines[0],
    )


def _trace(proof: Proof, recipe: Recipe) -> Trace:
    """The calls that lead to the failure."""
    listing, events = Listing(recipe.path, recipe.text), []
    for depth, frame in reversed(list(enumerate(proof.failure.stack[:20]))):
        own = frame.path == recipe.path and 0 < frame.line <= recipe.text.count("\n") + 1
        events.append(
            Event(
                agent="test" if own else "repository",
                step="call" if depth else "fail",
                line=frame.line if own else None,
                text=listing.line(frame.line).strip() if own else str(frame),
                faulty=depth == 0,
                detail=None if depth else trimmed(proof.log),
            )
        )
    return Trace(agents=("test", "repository"), events=tuple(events), source=listing)
