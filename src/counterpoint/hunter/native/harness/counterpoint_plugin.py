"""A pytest plugin that records a test's result, its failure, and how often each line of the repository ran.

It runs in the sandbox, under the project's own Python, so it imports nothing from Counterpoint. It counts lines itself
because coverage.py records only whether a line ran, and a message that is handled twice runs no new line.
"""

from __future__ import annotations

import dis
import inspect
import json
import os
import sys
import threading
from collections import Counter
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import FrameType, ModuleType, TracebackType
from typing import Any

import pytest

_ROOT = f"{Path.cwd()}{os.sep}"
_EVENTS = (Path(os.environ.pop("COUNTERPOINT_RECORDS")) / "events").open("w", buffering=1)
_SURVEY = json.loads(Path(os.environ.pop("COUNTERPOINT_RECORDS_SURVEY")).read_text())
_TEST = _ROOT + os.environ.pop("COUNTERPOINT_RECORDS_TEST", "")
_TARGET = {_ROOT + path for path in _SURVEY["target"]}

_counts: Counter[tuple[str, int]] = Counter()
_originals: list[tuple[Any, str, Any, Any]] = []
_replaced: set[str] = set()


def _record(**event: Any) -> None:
    _EVENTS.write(json.dumps(event) + "\n")


def _code(value: Any) -> Any:
    inner = value.fget if isinstance(value, property) else value
    inner = inner.__func__ if isinstance(inner, (staticmethod, classmethod)) else inner
    return inner.__code__ if inspect.isfunction(inner) else None


def _remember(owner: Any, module: str) -> None:
    """Note the target's functions, classes and constants. What it imports from elsewhere, such as a clock, is free."""
    for name, value in list(vars(owner).items()):
        code, is_class = _code(value), issubclass(type(value), type)
        if is_class and value.__module__ == module and not any(value is each[2] for each in _originals):
            _originals.append((owner, name, value, None))
            _remember(value, module)
        elif (code and code.co_filename in _TARGET) or (name.isupper() and type(value) in (int, float, str, bool)):
            _originals.append((owner, name, value, code))


def _compare() -> None:
    for owner, name, value, code in _originals:
        present = vars(owner).get(name)
        if present is not value or (code and _code(present) is not code):
            now = _code(present)
            if not (now and now.co_filename in _TARGET and now.co_name in (name, "wrapper")):
                _replaced.add(f"{owner.__name__}.{name}")


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _remember(module, module.__name__)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec is None or spec.origin not in _TARGET:
            return None
        spec.loader = _Loader(name, str(spec.origin))
        return spec


sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)


def _on_call(frame: FrameType, event: str, argument: Any) -> Any:
    code = frame.f_code
    # The body of a module or a class runs on import, which is not running the target.
    if code.co_filename == _TEST or (code.co_filename in _TARGET and code.co_flags & inspect.CO_OPTIMIZED):
        return _on_line
    return None


def _on_line(frame: FrameType, event: str, argument: Any) -> Any:
    if event == "line":
        place = (frame.f_code.co_filename, frame.f_lineno)
        if place[0] == _TEST and place not in _counts:  # A patch may be undone before the test ends.
            _compare()
        _counts[place] += 1
    return _on_line


def _count_contracts() -> None:
    """Count the instructions that py-evm executes in the repository's contracts, by their lines of Vyper."""
    stream = sys.modules["eth.vm.code_stream"].CodeStream
    contracts = [(bytes.fromhex(each["code"]), each["path"], each["lines"]) for each in _SURVEY["contracts"]]
    plain = stream.__iter__

    def counted(self: Any) -> Any:
        # A contract's immutables follow its code.
        running = [each[1:] for each in contracts if self._raw_code_bytes.startswith(each[0])]
        if not running:
            yield from plain(self)
            return
        path, lines = running[0]
        for opcode in plain(self):
            if line := lines.get(str(self.program_counter - 1)):
                _counts[_ROOT + path, line] += 1
            yield opcode

    stream.__iter__ = counted


def _is_deliberate(trace: TracebackType) -> bool:
    """Whether the exception comes from a `raise` in the target, or in a mock that the test has given it."""
    while trace.tb_next:
        trace = trace.tb_next
    code = trace.tb_frame.f_code
    raised = dis.opname[code.co_code[trace.tb_lasti]] == "RAISE_VARARGS"
    return raised and (code.co_filename in _TARGET or Path(code.co_filename).name == "mock.py")


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.failed:
        _record(broken=report.longreprtext)


def pytest_collection_finish(session: pytest.Session) -> None:
    _record(collected=len(session.items))
    if _SURVEY["contracts"] and "eth.vm.code_stream" in sys.modules:
        _count_contracts()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol() -> Any:
    threading.settrace(_on_call)
    sys.settrace(_on_call)
    yield
    sys.settrace(None)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(call: pytest.CallInfo[None]) -> Any:
    report = (yield).get_result()
    _compare()
    event: dict[str, Any] = {"phase": call.when, "outcome": report.outcome}
    if report.failed and call.excinfo:
        error = call.excinfo.value
        stack = [(str(entry.path), entry.lineno + 1) for entry in reversed(call.excinfo.traceback)]
        asserted = isinstance(error, (AssertionError, pytest.fail.Exception))
        kind = "assertion" if asserted else type(error).__name__
        event["deliberate"] = not asserted and _is_deliberate(call.excinfo.tb)
        event.update(kind=kind, stack=stack, message=call.excinfo.exconly(tryshort=True)[:2_000])
    _record(**event)


def pytest_sessionfinish() -> None:
    _record(counts=[[*place, count] for place, count in _counts.copy().items()], replaced=sorted(_replaced))
