"""Functions that a model may call before it proposes, and the bounds on what they add to its context."""

import inspect
from collections.abc import Callable, Sequence

from pydantic import validate_call
from pydantic_ai import Tool as _Described
from pydantic_ai.messages import ToolCallPart, ToolReturnPart

from counterpoint.errors import CounterpointError
from counterpoint.llm.access import scrub

Tool = Callable[..., str]
"""The model sees its name, signature and docstring. It must change nothing, and may raise `CounterpointError`."""

CALLS_MAX = 16
CHARACTERS_MAX = 80_000
_SPENT = "You have used up your calls. Give your answer now."


class Toolbox:
    """The tools of one round."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self.definitions = [_Described(tool).tool_def for tool in tools]
        self.is_open = bool(tools)
        """It closes once the model has been refused a call, and so told to answer."""
        self._tools = {tool.__name__: tool for tool in tools}
        self._calls = self._characters = 0

    def answer(self, calls: Sequence[ToolCallPart]) -> list[ToolReturnPart]:
        return [ToolReturnPart(call.tool_name, self._answer(call), call.tool_call_id) for call in calls]

    def _answer(self, call: ToolCallPart) -> str:
        if self._calls >= CALLS_MAX or self._characters >= CHARACTERS_MAX:
            self.is_open = False
            return _SPENT
        text = scrub(self._run(call))
        self._calls, self._characters = self._calls + 1, self._characters + len(text)
        return text

    def _run(self, call: ToolCallPart) -> str:
        if not (tool := self._tools.get(call.tool_name)):
            return f"There is no such tool. There are {', '.join(self._tools)}."
        try:
            return validate_call(tool)(**call.args_as_dict())
        except (ValueError, TypeError):
            return f"The arguments do not fit {tool.__name__}{inspect.signature(tool)}."
        except CounterpointError as error:
            return str(error)
