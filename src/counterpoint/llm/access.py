"""Turn a model's name into a model that keeps to a budget, retries, and leaves a transcript."""

import asyncio
import json
import os
import random
import re
import time
from typing import Any

import pydantic_ai
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError, UserError
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from counterpoint.llm.budget import Budget, BudgetExceededError, ModelError, Usage

PAUSES = (1.0, 4.0, 15.0, 40.0)
"""The seconds before each retry, on top of the provider's client's own."""
_PASSING = (408, 409, 429, 500, 502, 503, 504, 529)
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)

NO_MODEL = (
    "No model is set. Name one with --model PROVIDER:NAME or COUNTERPOINT_MODEL, and set that provider's key, such as "
    "ANTHROPIC_API_KEY. For a server of your own, add --base-url. Without a model, `check`, `repair`, `run --simulate` "
    "and `serve` all work, and after `counterpoint skills install` your coding agent can be the model."
)


def connect(model: str | Model | None, *, base_url: str | None = None, budget: Budget | None = None) -> "Metered":
    """`model` is a pydantic-ai model or its name. With `base_url`, it is a name on that OpenAI-compatible server."""
    pydantic_ai.BANNER_ENABLED = False
    os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    if not (model := model or os.environ.get("COUNTERPOINT_MODEL")):
        raise ModelError(NO_MODEL)
    base_url = base_url or os.environ.get("COUNTERPOINT_BASE_URL")
    try:
        resolved = _compatible(model, base_url) if base_url and isinstance(model, str) else infer_model(model)
    except (UserError, ValueError, ImportError) as error:
        raise ModelError(
            f"The model {model} cannot be used: {scrub(str(error)).rstrip('.')}. Name it as PROVIDER:NAME."
        ) from None
    return Metered(resolved, budget or Budget())


def _compatible(name: str, base_url: str) -> Model:
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    if not base_url.startswith(("http://", "https://")):
        raise ModelError("--base-url must start with http:// or https://, as in http://127.0.0.1:8080/v1.")
    # It has a variable of its own, so that the key for OpenAI is never sent to another server.
    provider = OpenAIProvider(base_url=base_url, api_key=os.environ.get("COUNTERPOINT_API_KEY", "none"))
    return OpenAIChatModel(name.removeprefix("openai:").removeprefix("openai-chat:"), provider=provider)


def scrub(text: str) -> str:
    """Take out the value of every variable that looks like a secret."""
    for name, value in os.environ.items():
        if len(value) >= 8 and _SECRET_NAME.search(name):
            text = text.replace(value, f"<{name}>")
    return text


class Metered(WrapperModel):
    def __init__(self, wrapped: Model, budget: Budget) -> None:
        super().__init__(wrapped)
        self.budget = budget
        self.spent: list[Usage] = []
        """One for each request."""
        self.transcript: list[dict[str, Any]] = []
        self._deadline = time.monotonic() + budget.seconds_max
        self._started = 0
        self._total = Usage()

    @property
    def total(self) -> Usage:
        return self._total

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
        if model_settings and (wanted := model_settings.get("max_tokens")):
            model_settings = {**model_settings, "max_tokens": min(wanted, self.budget.tokens_max - self._total.tokens)}
        try:
            async with asyncio.timeout(self.seconds_left):
                response = await self._patiently(messages, model_settings, model_request_parameters)
        except TimeoutError:
            raise self._too_late() from None
        usage = Usage(1, response.usage.input_tokens, response.usage.output_tokens, _cost(response))
        self.spent.append(usage)
        self._total += usage
        exchange = {"sent": _parts(messages[-1]), "received": _parts(response), "usage": usage.to_json()}
        self.transcript.append(json.loads(scrub(json.dumps(exchange, default=str, ensure_ascii=False))))
        return response

    def check_budget(self) -> None:
        budget, total = self.budget, self._total
        if budget.cost_max is not None and total.cost is None:
            raise BudgetExceededError(
                "This model's price is not known, so --cost-max cannot be kept. Use --tokens-max."
            )
        for spent, most, unit, flag in (
            (total.tokens, budget.tokens_max, "tokens", "--tokens-max"),
            (self._started, budget.requests_max, "requests", "--requests-max"),
            (total.cost or 0, budget.cost_max, "dollars", "--cost-max"),
        ):
            if most is not None and spent >= most:
                raise BudgetExceededError(f"The budget of {most:,} {unit} is spent. Raise {flag}.")
        if self.seconds_left <= 0:
            raise self._too_late()

    def _too_late(self) -> BudgetExceededError:
        return BudgetExceededError(f"The budget of {self.budget.seconds_max:g} seconds is spent. Raise --budget.")

    async def _patiently(self, *request: Any) -> ModelResponse:
        pauses = iter(PAUSES)
        while True:
            try:
                return await self.wrapped.request(*request)
            except ModelAPIError as error:
                code = error.status_code if isinstance(error, ModelHTTPError) else None
                if code not in (None, *_PASSING) or (pause := next(pauses, None)) is None:
                    advice = {
                        401: "Check the key.",
                        403: "Check the key.",
                        404: "Check the model's name.",
                        400: "Check the model.",
                    }
                    said = scrub(str(error))[:500].rstrip(".")
                    raise ModelError(
                        f"The model did not answer: {said}. {advice.get(code or 0, 'Check the server, or try later.')}"
                    ) from None
                await asyncio.sleep(pause * random.uniform(0.75, 1.25))


def _cost(response: ModelResponse) -> float | None:
    try:
        return float(response.usage.cost if response.usage.cost is not None else response.cost().total_price)
    except (LookupError, AssertionError):
        return None


def _parts(message: ModelMessage) -> list[dict[str, Any]]:
    fields = ("part_kind", "tool_name", "content", "args")
    return [{name: getattr(part, name) for name in fields if hasattr(part, name)} for part in message.parts]
