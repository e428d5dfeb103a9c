"""The process that takes a finding's steps in the terminal. It has no watchdog, and keeps standard input."""

import bdb
import io
import json
import logging
import os
import pdb
import pickle
import sys
from collections.abc import Sequence
from contextlib import closing, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from counterpoint.errors import CounterpointError
from counterpoint.hunter.adapter.drivers import Call, Driver, Reply
from counterpoint.hunter.adapter.programs import ChildDriver
from counterpoint.hunter.adapter.target import Target
from counterpoint.hunter.packs import load_pack
from counterpoint.hunter.search.jobs import Replayed, replay_stored
from counterpoint.hunter.simulator.execution import Execution
from counterpoint.hunter.simulator.narration import narrate
from counterpoint.hunter.simulator.recipes import schedule_of, taking_recipe
from counterpoint.hunter.simulator.replay import finish
from counterpoint.hunter.simulator.steps import Do, Step
from counterpoint.hunter.simulator.system import System
from counterpoint.trace.terminal import printable

INTERRUPTED = 130


class Request(NamedTuple):
    finding: dict[str, Any]
    target: Target
    stop_at: int | None
    """The first step before which a debugger stops."""


class Answer(NamedTuple):
    replayed: Replayed
    calls: str
    """For a program: all that it was sent, with a `pause` before each step from `stop_at` on."""


class _Program(ChildDriver):
    """Keeps its calls, and sends what it prints to a file."""

    def __init__(self, command: Sequence[str], printed: Path) -> None:
        super().__init__(["/bin/sh", "-c", 'exec "$@" 2>>"$0"', str(printed), *command])
        self.lines: list[str] = []

    def exchange(self, calls: Sequence[Call]) -> list[Reply]:
        self.record(calls)
        return super().exchange(calls)

    def record(self, calls: Sequence[Call]) -> None:
        self.lines.append(json.dumps([{"call": name, **arguments} for name, arguments in calls]) + "\n")


class _Replay:
    def __init__(self, request: Request, system: System, printed: TextIO) -> None:
        self._request, self._system, self._printed = request, system, printed
        self._shown = 0

    def run(self) -> None:
        schedule, _ = schedule_of(self._system, self._request.finding)
        if self._request.stop_at is not None and self._system.description.process == "node":
            raise CounterpointError("Each node of this adapter is a process, and a debugger takes one. Use --debug.")
        _say("The nodes boot")
        self._pause(0)
        execution = Execution(self._system, schedule.config, verbose=True)
        self._show_log(execution)
        for number, step in enumerate(schedule.steps, 1):
            if execution.cluster.is_over:
                break
            _say(f"{number}. {_heading(execution, step)}")
            self._pause(number)
            if step.do == Do.HEAL:
                finish(execution, heals=True)
            elif not execution.take(step):
                _say("    skipped, since it is not possible now")
            self._show_log(execution)

    def _pause(self, number: int) -> None:
        driver, stop_at = self._system.driver, self._request.stop_at
        if isinstance(driver, _Program) and stop_at is not None and number >= stop_at:
            driver.record([("pause", {"id": number})])
        elif number == stop_at:
            _say("Set breakpoints in the library with `break FILE:LINE`, and then `continue`.")
            pdb.set_trace()

    def _show_log(self, execution: Execution) -> None:
        records, self._shown = execution.effects.records[self._shown :], len(execution.effects.records)
        for record in records:
            for line in record.log:
                _say(f"    {record.node}: {line}")
        self.show_printed()

    def show_printed(self) -> None:
        for line in self._printed.read().splitlines():
            _say(f"    {line}")


def _heading(execution: Execution, step: Step) -> str:
    try:
        event = narrate(execution, [*execution.cluster.steps, step], is_broken=False).events[-1]
    except LookupError:  # Its message was never sent.
        return step.do
    return f"{event.agent} {event.text}"


def _say(line: str) -> None:
    print(printable(line), flush=True)


class _LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        for line in f"{record.levelname} {record.name}: {self.format(record)}".splitlines():
            _say(f"    {line}")


def _answer(request: Request, folder: Path) -> Answer:
    target = request.target
    (printed := folder / "printed").touch()
    driver: Driver = _Program(target.command, printed) if target.command else target.open()
    with closing(driver), printed.open(errors="replace") as file:
        system = System(driver, load_pack, target.knobs)
        logging.disable(logging.NOTSET)
        logging.getLogger().addHandler(_LogHandler())
        logging.getLogger().setLevel(logging.DEBUG)
        replay = _Replay(request, system, file)
        try:
            replay.run()
        finally:
            replay.show_printed()
        calls = "".join(driver.lines) if isinstance(driver, _Program) else ""
        # The verdict is that of an ordinary replay, which is silent and stops nowhere.
        sys.settrace(None)
        sys.breakpointhook = pdb.set_trace = lambda *arguments, **options: None
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            return Answer(replay_stored(request.finding, system, lambda: False), calls)


def main() -> None:
    """Its argument is a folder with the pickled `request`. It leaves the `answer` there, or the error."""
    folder = Path(sys.argv[1])
    # To quit pdb raises an exception inside the library, which would pass for a panic.
    bdb.Bdb.set_quit = lambda self: os._exit(INTERRUPTED)  # type: ignore[method-assign]
    assert isinstance(sys.stdout, io.TextIOWrapper)
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    answer: Answer | CounterpointError
    try:
        with taking_recipe():
            answer = _answer(pickle.loads((folder / "request").read_bytes()), folder)
    except CounterpointError as error:
        answer = error
    except (KeyboardInterrupt, BrokenPipeError):
        os._exit(INTERRUPTED)
    (folder / "answer").write_bytes(pickle.dumps(answer))
    sys.stdout.flush()
    os._exit(0)  # The library may have left threads.
