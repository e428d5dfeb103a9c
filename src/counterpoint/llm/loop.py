"""The one loop: a model proposes, a deterministic judge decides, and the model hears why."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, Self, TypeVar

from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, SystemPromptPart, TextPart, UserPromptPart
from pydantic_ai.models import ModelRequestParameters

from counterpoint.llm.access import Metered, scrub
from counterpoint.llm.budget import BudgetExceededError, ModelError, Usage
from counterpoint.llm.tools import Tool, Toolbox

_TOKENS_PER_REPLY_MAX = 12_000
_SAME_FEEDBACK_MAX = 3
_FENCE = re.compile(r"^([ \t]*)(`{3,}|~{3,})[^\n`]*\n(.*?)(?:^\1\2|\Z)", re.DOTALL | re.MULTILINE)

Detail = TypeVar("Detail")
Ending = Literal["accepted", "rounds", "circles", "budget", "model"]


@dataclass(frozen=True)
class Judgement(Generic[Detail]):
    detail: Detail
    feedback: str | None
    """What to tell the model, or `None` if its proposal is accepted."""


@dataclass(frozen=True)
class Outcome(Generic[Detail]):
    ending: Ending
    reason: str | None
    """Why it ended without an accepted proposal."""
    rounds: tuple[tuple[Detail, Usage], ...]


class Proposer:
    """Asks one model, from code that is not async. Use it in a `with`."""

    def __init__(self, model: Metered) -> None:
        self.model = model
        self._runner = asyncio.Runner()  # The model's connections belong to one event loop.

    def __enter__(self) -> Self:
        self._runner.run(self.model.__aenter__())
        return self

    def __exit__(self, *exception: object) -> None:
        with self._runner:
            self._runner.run(self.model.__aexit__(None, None, None))

    def until_accepted(
        self,
        instructions: str,
        prompt: str,
        judge: Callable[[str | None], Judgement[Detail]],
        *,
        rounds_max: int,
        tools: Sequence[Tool] = (),
    ) -> Outcome[Detail]:
        """`judge` gets each reply, or `None` for one that was cut off. The model sees only its last reply and the
        feedback on it, so the tenth request is no larger than the second. Within a round it may call `tools`, a
        bounded number of times. What they answered is forgotten when the round ends."""
        opening: ModelMessage = ModelRequest([SystemPromptPart(instructions), UserPromptPart(prompt)])
        messages, rounds, replies, feedback = [opening], list[tuple[Detail, Usage]](), set[str](), Counter[str]()
        for _ in range(rounds_max):
            start = len(self.model.spent)
            try:
                text, is_whole = self._runner.run(self._converse(messages, Toolbox(tools)))
            except (BudgetExceededError, ModelError) as error:
                return Outcome("model" if isinstance(error, ModelError) else "budget", error.message, tuple(rounds))
            judgement = judge(text if is_whole else None)
            rounds.append((judgement.detail, sum(self.model.spent[start:], Usage())))
            if judgement.feedback is None:
                return Outcome("accepted", None, tuple(rounds))
            feedback[re.sub(r"\d+", "", judgement.feedback)] += 1
            if text in replies or max(feedback.values()) >= _SAME_FEEDBACK_MAX:
                return Outcome("circles", "The model is going in circles, so it was asked no more.", tuple(rounds))
            replies.add(text)
            answer = ModelResponse([TextPart(text if is_whole and text.strip() else "(no usable reply)")])
            messages = [opening, answer, ModelRequest([UserPromptPart(judgement.feedback)])]
        return Outcome("rounds", f"No proposal was accepted in {rounds_max} rounds. Raise --rounds-max.", tuple(rounds))

    async def _converse(self, messages: list[ModelMessage], toolbox: Toolbox) -> tuple[str, bool]:
        while True:
            response = await self._ask(messages, ModelRequestParameters(function_tools=toolbox.definitions))
            is_whole = response.finish_reason != "length"
            if not (is_whole and response.tool_calls and toolbox.is_open):
                return (response.text or "").encode(errors="replace").decode(), is_whole
            messages = [*messages, response, ModelRequest(toolbox.answer(response.tool_calls))]

    async def _ask(self, messages: list[ModelMessage], parameters: ModelRequestParameters) -> ModelResponse:
        try:
            return await model_request(
                self.model,
                messages,
                model_settings={"max_tokens": _TOKENS_PER_REPLY_MAX},
                model_request_parameters=parameters,
            )
        except AgentRunError as error:
            raise ModelError(
                f"The model's answer cannot be read: {scrub(str(error))[:300]}. Check the server."
            ) from None


def fenced(reply: str, marker: str) -> str | None:
    """The last fenced block of a reply that holds `marker`."""
    blocks = [re.sub(f"(?m)^{indent}", "", body) for indent, _, body in _FENCE.findall(reply) if marker in body]
    return blocks[-1] if blocks else None
