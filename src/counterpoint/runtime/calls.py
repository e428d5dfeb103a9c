"""One call of an agent, from its request to its reply. This is where steps are scheduled.

The checker proved that the agents can always finish, not that they must. So no rule here may shut a way out for good:
picks are random, each step is a transaction of its own, and an agent that polls or cycles a lock has to call again.
"""

import random
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from counterpoint.errors import CounterpointError, suggestion
from counterpoint.protocol import Move, Node
from counterpoint.protocol.steps import Acquire, Decide, Plain, Release, Took
from counterpoint.runtime import replies
from counterpoint.runtime.actions import Action
from counterpoint.runtime.entries import Entry, as_stored
from counterpoint.runtime.journal import Journal
from counterpoint.runtime.leases import Leases, loss_of
from counterpoint.runtime.replies import Reply

AUTOMATIC_STEPS_MAX = 64
_KEY_LENGTH_MAX = 200

# Each verb's form, and the least and the most arguments that it takes.
FORMS = {
    "next": ("next", 0, 0),
    "work": ("work NAME", 1, 1),
    "decide": ("decide OPTION", 1, 1),
    "send": ("send TO LABEL", 2, 2),
    "receive": ("receive [SENDER [LABEL]]", 0, 2),
    "acquire": ("acquire [NAME...]", 0, 1_024),
    "acquire_any": ("acquire_any [NAME...]", 0, 1_024),
    "release": ("release [NAME]", 0, 1),
    "take": ("take [NAME]", 0, 1),
    "put": ("put [NAME]", 0, 1),
    "give_up": ("give_up [REASON]", 0, 1),
}
_CHOICES = ("work", "decide", "send")
_ANSWERS = {"true": "True", "yes": "True", "false": "False", "no": "False"}


@dataclass(frozen=True)
class Request:
    verb: str
    arguments: tuple[str, ...] = ()
    failed: bool = False
    payload: Any = None
    key: str | None = None
    then_next: bool = False

    def checked(self) -> "Request":
        if self.verb not in FORMS:
            hint = suggestion(self.verb, FORMS, otherwise=f"The verbs are {', '.join(FORMS)}.")
            raise CounterpointError(f"There is no verb {self.verb[:100]!r}. {hint}")
        form, least, most = FORMS[self.verb]
        if not least <= len(self.arguments) <= most:
            raise CounterpointError(f"`{self.verb}` got {len(self.arguments)} arguments. Write it as `{form}`.")
        if (self.payload is not None and self.verb not in ("work", "send")) or (self.failed and self.verb != "work"):
            raise CounterpointError("Only `work` and `send` carry a payload, and only `work` can fail. Leave that out.")
        if self.key is not None and not (0 < len(self.key) <= _KEY_LENGTH_MAX and self.key.isprintable()):
            raise CounterpointError(f"A key has 1 to {_KEY_LENGTH_MAX} printable characters. Use a UUID or a counter.")
        return self if self.payload is None else replace(self, payload=as_stored(self.payload))

    def names(self, action: Action) -> bool:
        """Whether this asks for that action. Where the runtime can pick, arguments may be left out."""
        given = self.arguments
        if action.verb != self.verb or (action.outcome == "failed") != self.failed:
            return False
        if action.outcome == "timeout" or not given:
            return True
        if self.verb == "decide":
            return action.arguments[0] == given[0]
        if self.verb == "acquire_any":
            return action.arguments[0] in given
        return (
            sorted(action.arguments) == sorted(given)
            if self.verb == "acquire"
            else action.arguments[: len(given)] == given
        )


class Blocked(NamedTuple):
    seconds: float | None = None
    """Until its timeout is due."""


class Call:
    def __init__(self, journal: Journal, leases: Leases, rng: random.Random, agent: str, request: Request) -> None:
        self._journal, self._leases, self._rng, self.agent = journal, leases, rng, agent
        self._number = journal.ledger.monitor.number_of(agent)
        self._request = request.checked()
        # With a key of its own, a call can tell whether an append whose connection broke was stored.
        self._key = request.key or f"auto-{secrets.token_hex(8)}"
        self._may_be_stored = request.key is not None
        self._asking = request.verb != "next"
        self._next_key = None if self._asking else request.key  # It goes on the first step that `next` takes.
        self._accepted = False
        self._taken: list[Action] = []
        self._freed: set[int] = set()
        self._seen_step = 0

    def attempt(self) -> Reply | Blocked:
        """Go as far as is possible without waiting."""
        with self._journal.lock:
            self._journal.refresh()
            self._leases.renew(self.agent)
            self._leases.expire()
        while True:
            with self._journal.lock:  # Taken anew for each step, so that other threads can step in between.
                outcome = self._ask() if self._asking else self._advance()
                self._seen_step = self._journal.ledger.seats[self.agent].last_step
            if outcome is not None:
                return outcome

    def give_way(self) -> Reply:
        """The reply of a call that has waited long enough."""
        with self._journal.lock:
            return self._reply("pending")

    def when_unblocked(self, wake: Callable[[], object]) -> Callable[[], None]:
        """A listener for the journal. Of a hundred waiters, it wakes only those that a step has helped."""

        def listener() -> None:
            if self._is_unblocked():
                wake()

        return listener

    def _is_unblocked(self) -> bool:
        ledger, monitor = self._journal.ledger, self._journal.ledger.monitor
        if ledger.halted or ledger.seats[self.agent].last_step != self._seen_step:
            return True
        return monitor.semantics.outcomes(monitor.state, self._number) not in ([], [Plain.TIMED_OUT])

    @property
    def _node(self) -> Node:
        monitor = self._journal.ledger.monitor
        return monitor.semantics.node(monitor.state, self._number)

    def _reply(self, status: str, **refusal: str) -> Reply:
        status = "ok" if self._accepted else status
        return replies.reply(self._journal, self.agent, status=status, taken=tuple(self._taken), **refusal)

    def _stopped(self) -> Reply | None:
        ledger = self._journal.ledger
        if ledger.monitor.semantics.has_crashed(ledger.monitor.state, self._number):
            cause = self._journal.entry(ledger.seats[self.agent].last_step).reason
            return self._reply(
                "refused", reason="crashed", message=f"{self.agent} {cause}, so it counts as crashed. Stop."
            )
        if ledger.halted and not self._node.is_end:
            message = f"The run is halted: {ledger.halted}. It goes on after `counterpoint resume {self._journal.run}`."
            return self._reply("refused", reason="halted", message=message)
        return None

    def _ask(self) -> Reply | Blocked | None:
        """Work on the step that was asked for. `None` means that there is more to do at once."""
        journal, request = self._journal, self._request
        if self._may_be_stored and (stored := journal.store.entry_with_key(journal.run, self.agent, self._key)):
            return self._repeat(stored)
        if stopped := self._stopped():
            return stopped
        monitor, unclaimed = journal.ledger.monitor, journal.ledger.seats[self.agent].unclaimed
        if request.verb == "give_up" and not self._node.is_end:
            cause = "gave up" + "".join(f" ({reason[:500]})" for reason in request.arguments)
            return self._accept(loss_of(monitor, self.agent, cause))
        if unclaimed and (granted := journal.entry(unclaimed).action) and request.names(granted):
            return self._accept(Entry(kind="claim", agent=self.agent, origin=unclaimed))
        if (
            isinstance(step := self._node.step, Decide)
            and request.verb == "decide"
            and step.options == ("True", "False")
        ):
            self._request = request = replace(
                request, arguments=(_ANSWERS.get(request.arguments[0].lower(), *request.arguments),)
            )
        ready = [Move(self._number, each) for each in monitor.semantics.outcomes(monitor.state, self._number)]
        possible = [Move(self._number, each) for each in self._node.edges if each is not Plain.TIMED_OUT]
        named = [move for move in ready if request.names(monitor.action(move))]
        if (ready and not named) or not any(request.names(monitor.action(move)) for move in possible or named):
            return self._refuse()
        return self._schedule(named)

    def _refuse(self) -> Reply:
        request = self._request
        action = Action(self.agent, request.verb, request.arguments, "failed" if request.failed else "ok")
        refusal = self._journal.ledger.monitor.refusal(action)
        return self._reply(
            "refused", reason="topology" if refusal.reason == "topology" else "order", message=refusal.message
        )

    def _repeat(self, stored: Entry) -> Reply | None:
        request = self._request
        action = self._journal.entry(stored.origin or 0).action if stored.kind == "claim" else stored.action
        if action is None or action.verb == "crash":
            same = request.verb == "give_up"
        else:
            answer = replace(request, arguments=tuple(_ANSWERS.get(each.lower(), each) for each in request.arguments))
            same = (request.names(action) or answer.names(action)) and stored.payload == request.payload
        if not same:
            raise self._key_reused(action)
        return self._done(action)

    def _key_reused(self, action: Action | None) -> CounterpointError:
        return CounterpointError(f"The key {self._key!r} was used for another call ({action}). Use a new key for each.")

    def _accept(self, entry: Entry) -> Reply | None:
        if not self._journal.append(replace(entry, key=self._key, payload=self._request.payload)):
            self._may_be_stored = True
            return None
        return self._done(self._journal.entry(entry.origin or 0).action if entry.kind == "claim" else entry.action)

    def _done(self, action: Action | None) -> Reply | None:
        self._asking, self._accepted = False, True
        self._taken += [action] if action else []
        return None if self._request.then_next else self._stopped() or self._reply("ok")

    def _advance(self) -> Reply | Blocked | None:
        """Work on the next step that holds no choice."""
        if stopped := self._stopped():
            return stopped
        journal, monitor, step = self._journal, self._journal.ledger.monitor, self._node.step
        if self._next_key and (stored := journal.store.entry_with_key(journal.run, self.agent, self._next_key)):
            if not stored.action or stored.action.verb in _CHOICES:
                raise self._key_reused(stored.action)
            self._taken.append(stored.action)
            return self._reply("ok" if step.verb in (*_CHOICES, "finish") else "pending")
        if unclaimed := journal.ledger.seats[self.agent].unclaimed:
            if journal.append(Entry(kind="claim", agent=self.agent, origin=unclaimed)):
                self._taken += filter(None, [journal.entry(unclaimed).action])
            return None
        if step.verb in (*_CHOICES, "finish"):
            return self._reply("ok")
        timed_out = bool(self._taken) and self._taken[-1].outcome == "timeout"
        retakes = isinstance(step, Acquire) and not self._freed.isdisjoint(step.resources)
        if timed_out or retakes or len(self._taken) >= AUTOMATIC_STEPS_MAX:
            return self._reply("pending")
        return self._schedule(
            [Move(self._number, each) for each in monitor.semantics.outcomes(monitor.state, self._number)]
        )

    def _schedule(self, moves: list[Move]) -> Reply | Blocked | None:
        journal, step = self._journal, self._node.step
        seat, timeout = journal.ledger.seats[self.agent], getattr(step, "timeout", None) or 0
        if not moves or (moves[0].outcome is Plain.TIMED_OUT and timeout):
            if seat.waiting_from is None:
                journal.append(Entry(kind="wait", agent=self.agent))
                return None
            left = max(seat.waiting_since, journal.ledger.resumed) + timeout - journal.now()
            if not moves or left > 0:
                return Blocked(left if moves else None)
        if rival := self._older_waiter(moves):
            journal.append(replace(self._pick(rival), granted=True))
            return None
        entry = self._pick(moves)
        if self._asking:
            return self._accept(entry)
        if journal.append(replace(entry, key=self._next_key)) and entry.action:
            self._next_key = None
            self._taken.append(entry.action)
            self._freed.update([step.resource] if isinstance(step, Release) else [])
        return None

    def _pick(self, moves: list[Move]) -> Entry:
        ledger, move = self._journal.ledger, self._rng.choice(moves)
        action = ledger.monitor.action(move)
        among = len(moves) if len(moves) > 1 else None
        return Entry(kind="step", agent=action.agent, action=action, origin=ledger.origin_of(move), among=among)

    def _older_waiter(self, moves: list[Move]) -> list[Move]:
        """The moves of the oldest waiter whose whole step is possible, and which these moves could take away."""
        ledger, monitor = self._journal.ledger, self._journal.ledger.monitor
        wanted = {resource for move in moves if isinstance(move.outcome, Took) for resource in move.outcome.resources}
        own_turn = ledger.seats[self.agent].waiting_from or ledger.seq + 1
        turns = ((seat.waiting_from, number) for number, seat in enumerate(ledger.seats.values()) if seat.waiting_from)
        for turn, number in sorted(turns) if wanted else ():
            ready = [each for each in monitor.semantics.outcomes(monitor.state, number) if isinstance(each, Took)]
            if turn < own_turn and any(wanted.intersection(each.resources) for each in ready):
                return [Move(number, each) for each in ready]
        return []
