"""Turn a model's name into a model that keeps to a budget, retries, and leaves a transcript."""

import asyncio
import json
import os
import random
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Self

import pydantic_ai
from pydantic_ai.exceptions import AgentRunError, ModelAPIError, ModelEmptyResponseError, UserError
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from counterpoint.files import StrPath
from counterpoint.llm import providers, transcripts
from counterpoint.llm.budget import Budget, BudgetExceededError, ModelError, ReplyError, Usage

PAUSES = (1.0, 4.0, 15.0, 40.0)
"""The seconds before each retry, unless the provider asks for more. No other layer retries."""
CHARACTERS_PER_TOKEN = 3
"""A low estimate, as for source code."""
_COMMON_OUTPUT_LIMIT = 16_384
"""A server rejects a limit above its model's own. Where that is not known, none above this one is asked for."""
_LEAST_OUTPUT_LIMIT = 16
"""The Responses API rejects a lower one."""
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)

_WITHOUT_KEY = (
    "With no key, your coding agent can be the model: --model agent:claude, agent:codex, agent:gemini or agent:opencode"
)
NO_MODEL = (
    "No model is set. Name one with --model PROVIDER:NAME or COUNTERPOINT_MODEL, and set that provider's key, such as "
    f"ANTHROPIC_API_KEY. For a server of your own, add --base-url. {_WITHOUT_KEY}, or ask it after "
    "`counterpoint skills install`. Without a model, `check`, `repair`, `run --simulate` and `serve` all work."
)


class ContextError(ReplyError):
    """The request was larger than the model's context."""


def connect(
    model: str | Model | None,
    *,
    base_url: str | None = None,
    budget: Budget | None = None,
    transcript: StrPath | None = None,
) -> "Metered":
    """`model` is a pydantic-ai model, its name, or `agent:NAME`. With `base_url`, it is a name on that server.

    Each exchange is added to the file `transcript` as soon as it is over.
    """
    pydantic_ai.BANNER_ENABLED = False
    os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    if not (model := model or os.environ.get("COUNTERPOINT_MODEL")):
        raise ModelError(NO_MODEL)
    try:
        resolved = _resolved(model, base_url or os.environ.get("COUNTERPOINT_BASE_URL"))
    except (UserError, ValueError, ImportError) as error:
        raise ModelError(f"The model {model} cannot be used: {_why_unusable(error)}") from None
    if transcript is not None:
        transcripts.append(transcript)  # Fail before a token is spent, if it cannot be written.
    return Metered(resolved, budget or Budget(), transcript)


def _why_unusable(error: Exception) -> str:
    """pydantic-ai's own advice on a missing key is for programmers."""
    if variable := re.search(r"`(\w+)` environment variable", str(error)):
        return f"{variable[1]} is not set. Set it. {_WITHOUT_KEY}."
    advice = "" if isinstance(error, ImportError) else " Name it as PROVIDER:NAME, such as openai:gpt-5.5."
    return f"{_quoted(error)}.{advice}"


def _resolved(model: str | Model, base_url: str | None) -> Model:
    if isinstance(model, str) and model.startswith("agent:"):
        from counterpoint.llm.agent_model import AgentModel

        return AgentModel(model.removeprefix("agent:"))
    return providers.on_server(model, base_url) if base_url and isinstance(model, str) else infer_model(model)


def scrub(text: str) -> str:
    """Take out the value of every variable that looks like a secret."""
    for name, value in os.environ.items():
        if len(value) >= 8 and _SECRET_NAME.search(name):
            text = text.replace(value, f"<{name}>")
    return text


class Metered(WrapperModel):
    """Use it in an `async with`. A request that brings no reply raises `BudgetExceededError` or a `ModelError`."""

    def __init__(self, wrapped: Model, budget: Budget, transcript_file: StrPath | None = None) -> None:
        super().__init__(wrapped)
        self.budget = budget
        self.spent: list[Usage] = []
        """One for each request that was answered."""
        self.transcript: list[transcripts.Exchange] = []
        self.transcript_file = transcript_file
        self._deadline = time.monotonic() + budget.seconds_max
        self._resume_at = 0.0
        """A provider's Retry-After holds back every request, and not only the one that got it."""
        self._output_limit: int | None = None
        self._started = 0
        self._tokens_left = budget.tokens_max
        self.total = Usage()
        self.on_spent: Callable[[Usage], None] | None = None
        """Hears of each request that was answered, in the task that made it."""

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        self._output_limit = await providers.output_limit(self.wrapped)
        return self

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        self.check_budget()
        self._started += 1
        try:
            async with asyncio.timeout(self.seconds_left):
                response = await self._with_retries(messages, self._merged(model_settings), model_request_parameters)
        except TimeoutError:
            raise self._too_late() from None
        self._account(messages, response)
        if reason := providers.refusal_in(response):
            raise ReplyError(
                f"The provider refused to answer: {_quoted(reason)}. Reword the task, or change the model."
            )
        return response

    def check_budget(self) -> None:
        tokens = self.budget.tokens_max - self._tokens_left
        self.budget.check(tokens=tokens, requests=self._started, cost=self.total.cost)
        if self.seconds_left <= 0:
            raise self._too_late()

    def _too_late(self) -> BudgetExceededError:
        return BudgetExceededError(f"The budget of {self.budget.seconds_max:g} seconds is spent. Raise --budget.")

    def _merged(self, asked: ModelSettings | None) -> ModelSettings:
        """Thinking counts as output, so a reply is limited only by the model, its own settings and the budget."""
        defaults = providers.default_settings(self.wrapped, self.seconds_left)
        settings: ModelSettings = {**defaults, **(self.wrapped.settings or {}), **(asked or {})}
        limit = settings.get("max_tokens", self._output_limit)
        if limit or self._tokens_left < _COMMON_OUTPUT_LIMIT:
            settings["max_tokens"] = min(limit or _COMMON_OUTPUT_LIMIT, max(self._tokens_left, _LEAST_OUTPUT_LIMIT))
        return settings

    async def _with_retries(
        self, messages: list[ModelMessage], settings: ModelSettings, parameters: ModelRequestParameters
    ) -> ModelResponse:
        pauses = iter(PAUSES)
        while True:
            while (wait := self._resume_at - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            try:
                response = await self.wrapped.request(messages, settings, parameters)
                if not providers.broke_off(response):
                    return response
                raise ModelEmptyResponseError(self.model_name, "its reply broke off")
            except (AgentRunError, UserError) as error:
                self._record(messages, error=str(error))
                await asyncio.sleep(self._pause_after(error, next(pauses, None)))

    def _pause_after(self, error: Exception, pause: float | None) -> float:
        """The seconds until the next try. Raises if there is to be none."""
        if not isinstance(error, ModelAPIError):
            raise ModelError(f"The model's answer cannot be used: {_quoted(error)}. Check the server.") from None
        failure = f"The model did not answer: {_quoted(error)}."
        if providers.is_overflow(error):
            raise ContextError(f"{failure} Use a model with a larger context.") from None
        if pause is None or not providers.is_transient(error):
            raise ModelError(f"{failure} {providers.advice_on(error)}") from None
        if (asked := error.retry_after or 0) >= self.seconds_left > 0:
            advice = f"The provider asks to wait {asked:,.0f} seconds, which --budget does not allow. Try later."
            raise ModelError(f"{failure} {advice}") from None
        self._resume_at = max(self._resume_at, time.monotonic() + asked)
        return pause * random.uniform(0.75, 1.25)

    def _account(self, messages: list[ModelMessage], response: ModelResponse) -> None:
        counted, priced = response.usage, providers.input_at_its_price(response)
        usage = Usage(
            1, counted.input_tokens, counted.output_tokens, providers.cost(response), counted.cache_read_tokens
        )
        if not usage.tokens:  # The server does not count, and the budget must hold all the same.
            priced, output = (characters(each) // CHARACTERS_PER_TOKEN for each in (messages, [response]))
            usage = replace(usage, input_tokens=priced, output_tokens=output, cost=None)
        self.spent.append(usage)
        self.total += usage
        if self.on_spent:
            self.on_spent(usage)
        self._tokens_left -= priced + usage.output_tokens
        self._record(messages, received=_parts(response), finish_reason=response.finish_reason, usage=usage.to_json())

    def _record(self, messages: list[ModelMessage], **outcome: object) -> None:
        exchange = {"sent": _parts(messages[-1]), "received": [], "usage": Usage().to_json(), **outcome}
        self.transcript.append(json.loads(scrub(json.dumps(exchange, default=str, ensure_ascii=False))))
        if self.transcript_file is not None:
            transcripts.append(self.transcript_file, self.transcript[-1:])


def characters(messages: Sequence[ModelMessage]) -> int:
    """About how much text they hold."""
    return sum(len(str(value)) for message in messages for part in _parts(message) for value in part.values())


def _parts(message: ModelMessage) -> list[dict[str, object]]:
    fields = ("part_kind", "tool_name", "content", "args")
    return [{name: getattr(part, name) for name in fields if hasattr(part, name)} for part in message.parts]


def _quoted(said: object) -> str:
    return scrub(str(said))[:500].rstrip(".")
