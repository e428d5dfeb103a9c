"""The rules that turn runs of a test into evidence. Nothing here reads what a test has printed."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from counterpoint.errors import Place
from counterpoint.hunter.native.checks import Source
from counterpoint.hunter.native.outcomes import SWITCH, Failure, Rejected, Run
from counterpoint.hunter.native.syntax import Names

RUNS = 3
_ON, _OFF = f"{SWITCH}=1", f"{SWITCH}=0"


@dataclass(frozen=True, kw_only=True)
class Case:
    path: str
    source: Source
    target: Collection[str]
    """The files that are the target's own code."""
    names: Callable[[Collection[str]], Names]
    """What these files of the target, and those beside them, declare."""
    run: Callable[[bool], Run]
    """Run the test afresh, with the fault on or off."""


class Proof(NamedTuple):
    failure: Failure
    in_target: bool
    """The target panicked. Otherwise an assertion of the test failed."""
    differing: tuple[Place, ...]
    """Where the two kinds of run part, the most telling first."""
    log: str


def prove(case: Case) -> Proof:
    """Raises `Rejected` at the first rule that is broken, so that a bad test costs few runs."""
    first = case.run(True)
    failure, in_target = _failure(case, first)
    if not in_target and not _executed(case, first):
        message = "The test fails without running any of the target's code. Check what the target does."
        raise Rejected("target-not-run", message, first.log)
    faulty, controls = [first], [_control(case, again=False)]
    last = _same_check(case, failure, in_target, first, controls[0])
    _difference(case, in_target, last, faulty, controls)
    for _ in range(RUNS - 1):
        faulty.append(run := case.run(True))
        if run.status != "failed" or run.failure != first.failure:
            how = "failed in another way" if run.status == "failed" else "did not fail"
            message = f"With {_ON} the test failed, and then {how}. Take chance, clocks and races out of it."
            raise Rejected("flaky", message, run.log)
        controls.append(_control(case, again=True))
        _reached(case, failure, in_target, controls[-1])
    differing = _difference(case, in_target, last, faulty, controls)
    return Proof(failure, in_target, failure.stack[:1] if in_target else differing, first.log)


def _executed(case: Case, run: Run) -> dict[Place, int]:
    return {place: count for place, count in run.counts.items() if count and place.path in case.target}


def _failure(case: Case, run: Run) -> tuple[Failure, bool]:
    if run.status == "passed":
        raise Rejected("passes", f"The test passes with {_ON}, so it shows no bug.", run.log)
    if run.status != "failed":
        how = "was skipped" if run.status == "skipped" else "ended without a result from the runner"
        raise Rejected("no-result", f"With {_ON} the test {how}. Let it run to its check.", run.log)
    if (failure := run.failure) and failure.stack:
        innermost = failure.stack[0]
        if innermost.path in case.target:
            return failure, True
        # Rust's assertions are panics. One in a helper of the project's tests is taken for an assertion.
        asserted = failure.kind == "panic" and case.source.asserts_by_panic
        asserted = asserted and (innermost.path != case.path or case.source.asserts(innermost.line))
        if (asserted or failure.kind == "assertion") and _own_lines(case, failure):
            return replace(failure, kind="assertion"), False
    message = "The test fails, but neither on an assertion of its own nor by a panic in the target."
    raise Rejected("not-an-assertion", f"{message} Mend it, and make the check a statement of its own.", run.log)


def _control(case: Case, *, again: bool) -> Run:
    run = case.run(False)
    if run.status == "passed":
        return run
    if again:
        message = f"With {_OFF} the test passed, and then did not. Take chance, clocks and races out of it."
        raise Rejected("flaky", message, run.log)
    if run.status == "skipped":
        raise Rejected("check-not-reached", f"With {_OFF} the test is skipped. Let it reach the same check.", run.log)
    message = f"The test does not pass with {_OFF} either. Put the fault behind the switch, and pass without it."
    raise Rejected("control-failed", message, run.log)


def _own_lines(case: Case, failure: Failure) -> list[int]:
    return list(dict.fromkeys(place.line for place in failure.stack if place.path == case.path))


def _same_check(case: Case, failure: Failure, in_target: bool, faulty: Run, control: Run) -> bool:
    """Return whether the test ends with its check."""
    lines, last = _own_lines(case, failure), False
    if not in_target:
        names = case.names({place.path for run in (faulty, control) for place in _executed(case, run)})
        if case.source.steered(lines[0], names):
            message = f"The check at line {lines[0]} depends on {SWITCH} by a way that does not go through the target."
            raise Rejected("checks-the-switch", f"{message} Let the switch choose only what is done to the target.")
        last = case.source.ends_with(lines)
    _reached(case, failure, in_target, control)
    if not _executed(case, control):
        message = f"With {_OFF} none of the target's code runs. Make the same calls, without the fault."
        raise Rejected("target-not-run", message)
    return last


def _reached(case: Case, failure: Failure, in_target: bool, control: Run) -> None:
    """Every frame counts: a helper that the control calls from somewhere else is not the same check."""
    executed = {place.line for place, count in control.counts.items() if count and place.path == case.path}
    for depth, line in enumerate(_own_lines(case, failure)):
        wanted = case.source.lines(line, guarded=depth == 0 and not in_target)
        if executed.isdisjoint(wanted):
            what = "the call that panics" if in_target else "the check that fails"
            message = f"With {_OFF} the test never reaches line {wanted[0]}, which leads to {what}."
            raise Rejected("check-not-reached", f"{message} Both runs must get there, with or without the fault.")


def _difference(case: Case, in_target: bool, last: bool, faulty: list[Run], controls: list[Run]) -> tuple[Place, ...]:
    """The places that every faulty run executes more often than any control, or else less often."""
    if in_target:  # The panic is the difference.
        return ()
    places = sorted({place for run in (*faulty, *controls) for place in _executed(case, run)})
    on, off = ({at: [run.counts.get(at, 0) for run in runs] for at in places} for runs in (faulty, controls))
    if more := [at for at in places if min(on[at]) > max(off[at])]:
        return tuple([at for at in more if not max(off[at])] or more)
    fewer = [at for at in places if max(on[at]) < min(off[at])]
    # A failing run stops early. So that the control does more proves nothing, unless it has nothing left to do.
    if fewer and last:
        return tuple(fewer)
    message = "Both runs execute the same code of the target, as often. The fault must change what the target does."
    if fewer:
        message = "The faulty run only executes less of the target, as any run that stops early does."
        message += " If the fault leaves something out, make the check the last statement of the test."
    raise Rejected("same-execution", message)
