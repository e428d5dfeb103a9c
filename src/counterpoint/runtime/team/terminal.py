"""Questions to the user, on standard error and standard input."""

import asyncio
import sys
import threading
from concurrent.futures import Future

from counterpoint.errors import CounterpointError
from counterpoint.trace.terminal import printable

_REPEAT_SECONDS = 0.5


class NoInputError(CounterpointError):
    """Standard input has ended."""


class Terminal:
    """Hold `lock` for an exchange, so that one agent asks at a time."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self._line: Future[str] | None = None
        """A read that is under way. It outlasts a question that is withdrawn."""
        self._ends_with_question = False

    def make_room(self) -> None:
        """Call it before anything else is printed. An open question is then asked again, below that."""
        if self._ends_with_question:
            self.tell("\n")

    def tell(self, text: str) -> None:
        self._ends_with_question = False
        print(printable(text), end="", file=sys.stderr, flush=True)

    async def ask(self, question: str, *, about: str = "") -> str:
        """Read a line in a thread that does not keep the process alive if the run ends first.

        `about` has been told already, and comes before the question if that must be repeated.
        """
        self._show(question)
        if self._line is None or self._line.done():  # What was typed for a withdrawn question answers no other.
            self._line = line = Future[str]()
            line.set_running_or_notify_cancel()
            threading.Thread(target=_read, args=(line,), daemon=True).start()
        answered = asyncio.wrap_future(self._line)
        try:
            while not (await asyncio.wait([answered], timeout=_REPEAT_SECONDS))[0]:
                if not self._ends_with_question:
                    self._show(f"{about}{question}")
        except asyncio.CancelledError:
            answered.cancel()
            self.tell("(no longer asked)\n")
            raise
        self._ends_with_question = False
        if not (answer := answered.result()):
            self.tell("\n")
            raise NoInputError("Standard input ended, so nobody plays the human's role.")
        return answer.strip()

    def _show(self, question: str) -> None:
        self.tell(question)
        self._ends_with_question = True


def _read(line: Future[str]) -> None:
    try:
        line.set_result(sys.stdin.readline())
    except (OSError, ValueError, AttributeError):  # It is closed, or is not text.
        line.set_result("")
