"""One agent's place in a team: it waits for the agent's choices, and takes the steps that a player chooses."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from counterpoint.errors import CounterpointError
from counterpoint.runtime.calls.replies import NextStep, Reply
from counterpoint.runtime.gate import ToolGate
from counterpoint.runtime.log.store import StoreError
from counterpoint.runtime.runs import Run
from counterpoint.runtime.team.choices import Choice

_POLL_PAUSE = 0.05
_FAILURE_CHARACTERS_MAX = 400
_LOOK_SECONDS = 0.25

Tell = Callable[[str, str], None]
"""Hears an agent's name, and a line for the user about it."""


class RefusedError(CounterpointError):
    """The step was not taken, and the player may try again."""


class Seat:
    """`folder` is where the agent's files are."""

    def __init__(self, run: Run, name: str, folder: Path, tell: Tell = lambda agent, line: None) -> None:
        self.run, self.name, self.folder, self._tell = run, name, folder, tell
        self.agent, self.gate = run.async_agent(name), ToolGate(run, name)
        self._then_send = self._is_stepping = False

    def tell(self, line: str) -> None:
        self._tell(self.name, line)

    async def next_choice(self) -> Reply | None:
        """Wait until the agent has a choice to make, or has finished or crashed. Raises if the run cannot go on."""
        while True:
            reply = await self.agent.next(then_send=self._then_send)
            if reply.finished or reply.reason == "crashed":
                return None
            if reply.status == "refused":
                raise CounterpointError(reply.message or "")
            if reply.status == "ok" and reply.next.is_choice:
                self._then_send = self._is_stepping = False
                return reply
            await asyncio.sleep(_POLL_PAUSE)

    async def overtaken(self, step: NextStep) -> None:
        """Wait until this step is taken by other means, as when a person answers on the page, or the agent crashes."""
        while (await asyncio.to_thread(self.run.peek, self.name)).next.id == step.id or self._is_stepping:
            await asyncio.sleep(_LOOK_SECONDS)

    async def prepare(self, reply: Reply) -> list[str]:
        """Get the agent's files ready for a step. Returns what its player must know about them."""
        return []

    async def set_aside(self, why: str) -> None:
        """The agent's changes at this step will never be reported."""

    async def take(self, step: NextStep, choice: Choice) -> Reply:
        """Take the step as chosen, and wait for room if it needs any. Raises `RefusedError`."""
        if choice.verb != step.verb or choice.step not in (None, step.id):
            raise RefusedError(f"That is not your step. Yours is step {step.id}: {step.text}")
        words = choice.words or (step.name or step.board or "",)
        options = {"payload": choice.payload, "failed": choice.failed, "depends_on": choice.depends_on, "step": step.id}
        self._is_stepping = True
        try:
            reply = await self._submit(step.verb, words, options)
            if reply.reason in ("topology", "order", "repeat", "item"):
                raise RefusedError(reply.message or "")
        except RefusedError:
            self._is_stepping = False
            raise
        self._then_send = choice.then_send
        for action in reply.taken:
            self.tell(f"{action}: {_in_short(choice)}".removesuffix(": "))
        return reply

    async def _submit(self, verb: str, words: tuple[str, ...], options: dict[str, Any]) -> Reply:
        try:
            while (reply := await self.agent.step(verb, *words, **options)).status == "pending":
                pass
        except StoreError:
            raise
        except CounterpointError as error:
            raise RefusedError(error.message) from None
        return reply

    async def give_up(self, step: NextStep, reason: str) -> None:
        """Crash the agent, or halt a run that may take no crash. Its player must have been stopped."""
        self._is_stepping = True
        self.tell(f"gives up: {reason}")
        await self.agent.give_up(reason, step=step.id)

    async def fail(self, step: NextStep, reason: str) -> None:
        """Report the work as failed, without its changes, if it may fail. Otherwise give up."""
        if not step.may_fail:
            await self.give_up(step, reason)
            return
        await self.set_aside("Not finished")
        with suppress(RefusedError):  # Its own report came first.
            await self.take(step, Choice("work", payload=f"It failed: {reason}.", failed=True, then_send=True))


class Player(ABC):
    """Makes the choices of one agent: a model, a coding agent, a program or a person."""

    seat: Seat

    @abstractmethod
    async def act(self, reply: Reply) -> None:
        """Take the step or give up, through the seat. An error halts the run."""

    async def finish(self) -> None:  # noqa: B027
        """The agent has no more steps. `stop` comes next."""

    async def stop(self) -> None:  # noqa: B027
        """End all that runs for it, so that nothing writes to its files. It may be asked to act again."""


def _in_short(choice: Choice) -> str:
    """The first line of its payload. Why work has failed is mostly at the end of a program's output."""
    first, _, rest = str(choice.payload or "").strip().partition("\n")
    words = " ".join(rest.split()) if choice.failed else ""
    is_cut = len(words) > _FAILURE_CHARACTERS_MAX
    return f"{first} {'... ' * is_cut}{words[-_FAILURE_CHARACTERS_MAX:]}".strip()
