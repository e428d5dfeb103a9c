"""The names that a protocol imports.

Counterpoint parses a protocol and never executes it. This module is here so that editors, linters and type checkers
understand the file, and its signatures are the ones that the compiler holds calls to.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, TypeVar, overload

__all__ = [
    "Agent",
    "Lock",
    "Message",
    "Pool",
    "Stock",
    "acquire",
    "acquire_any",
    "agent",
    "decide",
    "goal",
    "put",
    "receive",
    "release",
    "send",
    "take",
    "work",
]


def _not_executed() -> NoReturn:
    raise SystemExit("A protocol is not run by Python. Try: counterpoint check FILE")


class Agent:
    """One agent, or one member of a group. Agents sort in the order of their declaration."""

    index: int
    """A member's position in its group."""

    def __lt__(self, other: "Agent") -> bool:
        _not_executed()


class Message:
    """What `receive` returns. A payload travels with it at run time, and never affects control flow."""

    sender: Agent
    label: str


class _Borrowed:
    """Locks and pools work with `with`, and sort in the order of their declaration."""

    def __enter__(self) -> None:
        _not_executed()

    def __exit__(self, *exception: object) -> None:
        _not_executed()

    def __lt__(self, other: "_Borrowed") -> bool:
        _not_executed()


class Lock(_Borrowed):
    """One holder at a time, and not re-entrant. `files` are globs that only the holder may write at run time."""

    def __init__(self, files: Iterable[str] = ()) -> None:
        _not_executed()


class Pool(_Borrowed):
    """`n` slots that agents borrow and must give back. An agent may hold several."""

    def __init__(self, n: int) -> None:
        _not_executed()


class Stock:
    """A count, starting at `n`, that any agent uses up with `take` or refills with `put`."""

    def __init__(self, n: int) -> None:
        _not_executed()


_Option = TypeVar("_Option")
_Resource = TypeVar("_Resource", bound=Lock | Pool)


@overload
def agent(body: Callable[[], object], /) -> Agent: ...
@overload
def agent(
    *, discards: Iterable[str] = (), inbox: int | None = None, reliable: bool = False
) -> Callable[[Callable[[], object]], Agent]: ...
@overload
def agent(
    *, count: int, discards: Iterable[str] = (), inbox: int | None = None, reliable: bool = False
) -> Callable[[Callable[[int], object]], Sequence[Agent]]: ...
def agent(*body: Any, **options: Any) -> Any:
    """Declare an agent, named after the function. The function's docstring is its role.

    Args:
        count: Declare a group of this many. The function then takes the member's index.
        discards: Labels that it need not read. They may stay in its queues at the end, and a `receive` that does not
            ask for them looks past them.
        inbox: Each queue into it holds at most this many messages, and a sender waits for room.
        reliable: `--crashes` never picks it.
    """
    _not_executed()


def goal(*names: str) -> None:
    """Require that, when all agents have finished, at least one of these pieces of work is done."""
    _not_executed()


def work(
    name: str,
    instructions: str = "",
    *,
    uses: Iterable[Lock | Pool] = (),
    after: Iterable[str] = (),
    excludes: Iterable[str] = (),
    undoes: Iterable[str] = (),
    may_fail: bool = False,
) -> bool:
    """Do a piece of work, and mark `name` as done. Returns whether it succeeded.

    Args:
        uses: The agent must hold these locks, or a slot of these pools.
        after: Each of these names must be marked done, by any agent.
        excludes: No run may do both this and one of these, in either order.
        undoes: These names are no longer done, even if the work fails.
        may_fail: The work may also fail, and then `name` is not marked done.
    """
    _not_executed()


@overload
def decide(question: str) -> bool: ...
@overload
def decide(question: str, *options: _Option) -> _Option: ...
def decide(question: str, *options: Any) -> Any:
    """Let the agent pick one option, or `True` or `False` when none are given. The checker tries them all."""
    _not_executed()


def send(to: Agent | Iterable[Agent], label: str) -> None:
    """Put a message in the queue to an agent. A group or a list takes one step for each member, in order."""
    _not_executed()


@overload
def receive(sources: Agent | Iterable[Agent], *labels: str) -> Message: ...
@overload
def receive(sources: Agent | Iterable[Agent], *labels: str, timeout: float | None) -> Message | None: ...
def receive(sources: Agent | Iterable[Agent], *labels: str, timeout: float | None = None) -> Message | None:
    """Wait for a queue from one of `sources` whose first message has one of `labels`, and take that message.

    With no labels, any but `"crashed"` will do. Returns `None` after `timeout` seconds, and `0` is a poll.
    """
    _not_executed()


def acquire(*resources: Lock | Pool, timeout: float | None = None) -> bool:
    """Wait for all of these locks and pools, and take them in one step. Returns `False` after `timeout` seconds."""
    _not_executed()


@overload
def acquire_any(*resources: _Resource) -> _Resource: ...
@overload
def acquire_any(*resources: _Resource, timeout: float | None) -> _Resource | None: ...
def acquire_any(*resources: _Resource, timeout: float | None = None) -> _Resource | None:
    """Wait for any one of these locks and pools, take it and return it. Returns `None` after `timeout` seconds."""
    _not_executed()


def release(resource: Lock | Pool) -> None:
    """Give back a lock, or one slot of a pool."""
    _not_executed()


def take(stock: Stock, timeout: float | None = None) -> bool:
    """Wait for the count to be above zero, and lower it by one. Returns `False` after `timeout` seconds."""
    _not_executed()


def put(stock: Stock) -> None:
    """Raise the count by one."""
    _not_executed()
