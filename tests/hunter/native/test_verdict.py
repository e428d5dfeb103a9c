"""The rules, on runs that are written down, where a real test could only meet them by chance."""

import pytest

from counterpoint.errors import Place
from counterpoint.hunter.native.checks import Source
from counterpoint.hunter.native.outcomes import Failure, Rejected, Run, trimmed
from counterpoint.hunter.native.syntax import PYTHON, Names
from counterpoint.hunter.native.verdict import Case, prove

TEXT = "def test():\n    assert a()\n    assert b()\n"
STEP = Place("target.py", 7)


def passed(steps=1, lines=(2, 3)):
    return Run(status="passed", counts={STEP: steps, **{Place("test.py", line): 1 for line in lines}})


def failed(steps=2, line=3, message=""):
    failure = Failure(kind="assertion", stack=(Place("test.py", line),), message=message)
    return Run(status="failed", failure=failure, counts={STEP: steps})


def verdict(faulty, controls):
    runs = {True: iter(faulty), False: iter(controls)}
    source, names = Source(PYTHON, TEXT), lambda _: Names()
    try:
        case = Case(path="test.py", source=source, target={STEP.path}, names=names, run=lambda on: next(runs[on]))
        return prove(case).differing
    except Rejected as rejected:
        return rejected.rejection.reason


@pytest.mark.parametrize(
    ("faulty", "controls", "expected"),
    [
        ([failed(message=f"at {address}") for address in range(3)], [passed()] * 3, (STEP,)),
        ([failed(), failed(), passed()], [passed()] * 3, "flaky"),
        ([failed(), failed(), failed(line=2)], [passed()] * 3, "flaky"),
        ([failed()] * 3, [passed(), passed(), failed()], "flaky"),
        ([failed()] * 3, [passed(), passed(), passed(lines=[2])], "check-not-reached"),
        ([failed()] * 3, [passed(), passed(), passed(steps=2)], "same-execution"),
        ([failed()] * 3, [passed(steps=0)] * 3, "target-not-run"),
        ([failed()] * 3, [passed(steps=5)] * 3, (STEP,)),
        ([failed(line=2)] * 3, [passed(steps=5)] * 3, "same-execution"),
    ],
)
def test_rules(faulty, controls, expected):
    assert verdict(faulty, controls) == expected


def test_a_log_keeps_both_ends():
    log = trimmed("\x1b[31mfirst\n" + "".join(f"{number} {'x' * 500}\n" for number in range(5_000)) + "last")
    assert log.startswith("first\n") and log.endswith("\nlast") and len(log) <= 4_000
