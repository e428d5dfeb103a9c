"""A person as a player."""

import asyncio

from counterpoint.errors import CounterpointError
from counterpoint.runtime.calls.replies import NextStep, Reply
from counterpoint.runtime.calls.requests import item_numbers
from counterpoint.runtime.people.questions import question_for
from counterpoint.runtime.team.choices import Choice
from counterpoint.runtime.team.seat import Player, RefusedError, Seat
from counterpoint.runtime.team.terminal import NoInputError, Terminal


class PersonPlayer(Player):
    """Asks at the terminal. With a `page`, on which the person can answer as well, it needs no standard input."""

    def __init__(self, seat: Seat, terminal: Terminal, page: str | None = None) -> None:
        self.seat, self._terminal, self._page = seat, terminal, page
        self._heading = ""
        """Of the step that is being asked for."""

    async def act(self, reply: Reply) -> None:
        notes, terminal = await self.seat.prepare(reply), self._terminal
        question = await asyncio.to_thread(question_for, self.seat.run, self.seat.name)
        facts = [f"{each.source}: {each.text}".removesuffix(": ") for each in question.facts] if question else []
        where = [f"Your files are in {self.seat.folder}", f"Answer here, or at {self._page}"] if self._page else []
        self._heading = f"[{reply.agent}] {reply.next.text}\n"
        try:
            async with terminal.lock:
                terminal.tell("\n".join(["", *facts, *notes, *where, self._heading]))
                while not await self._is_taken(reply.next, await self._ask_for(reply.next)):
                    pass
        except NoInputError:
            if not self._page:
                raise
            await asyncio.Future()

    async def _is_taken(self, step: NextStep, choice: Choice) -> bool:
        try:
            await self.seat.take(step, choice)
        except RefusedError as refusal:
            self._terminal.tell(f"{refusal.message}\n")
            return False
        return True

    async def _ask(self, question: str) -> str:
        return await self._terminal.ask(question, about=self._heading)

    async def _ask_for(self, step: NextStep) -> Choice:
        ask = self._ask
        match step.verb:
            case "work":
                result = await ask("When it is over, its result, if any: ") or None
                failed = bool(step.may_fail) and (await ask("Did it succeed? [Y/n] ")).lower().startswith("n")
                return Choice("work", payload=result, failed=failed)
            case "decide":
                return Choice("decide", (await ask("Your answer: "),))
            case "send":
                return Choice(
                    "send", (step.to or "", step.label or ""), await ask("What to say, if anything: ") or None
                )
            case "post":
                return Choice("post", payload=await ask("The item: "), depends_on=await self._ask_for_items())
        raise AssertionError(f"There is no question for a person at a step of {step.verb}.")

    async def _ask_for_items(self) -> tuple[int, ...]:
        while True:
            answer = await self._ask("The numbers of the items that it depends on, if any: ")
            try:
                return item_numbers(answer)
            except CounterpointError as error:
                self._terminal.tell(f"{error.message}\n")
