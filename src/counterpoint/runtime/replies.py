"""What the runtime answers. Every reply says what comes next."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from counterpoint.protocol.narration import awaited, describe
from counterpoint.protocol.steps import Acquire, Decide, End, Plain, Receive, Send, Work
from counterpoint.runtime.actions import Action
from counterpoint.runtime.entries import Entry
from counterpoint.runtime.journal import Journal


@dataclass(frozen=True)
class Mail:
    sender: str
    label: str
    payload: Any = None


@dataclass(frozen=True, kw_only=True)
class NextStep:
    """The step that an agent stands at. Only the fields that go with its verb are set."""

    verb: str
    """That of a step, or "finish" or "crash" at the end."""
    text: str
    line: int
    name: str | None = None
    instructions: str | None = None
    may_fail: bool | None = None
    inputs: dict[str, Any] | None = None
    """The results that the work in its `after` left."""
    question: str | None = None
    options: tuple[str, ...] | None = None
    to: str | None = None
    label: str | None = None

    @property
    def is_choice(self) -> bool:
        """Whether it is the agent's to take. `next` takes all others."""
        return self.verb in ("work", "decide", "send")


@dataclass(frozen=True, kw_only=True)
class Reply:
    status: Literal["ok", "refused", "pending"]
    """`pending` means that nothing went wrong, and that the same call should be made again."""
    agent: str
    next: NextStep
    allowed: tuple[Action, ...]
    taken: tuple[Action, ...] = ()
    """The steps that this call took."""
    messages: tuple[Mail, ...] = ()
    """What the agent has received since its last work, decision or message. Every reply repeats it until then."""
    holding: tuple[str, ...] = ()
    reason: Literal["topology", "order", "halted", "crashed"] | None = None
    message: str | None = None
    """Why the call was refused, in a sentence."""

    @property
    def finished(self) -> bool:
        return self.next.verb == "finish"

    def to_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "agent": self.agent,
            "reason": self.reason,
            "message": self.message,
            "taken": [each.to_json() for each in self.taken],
            "messages": [asdict(each) for each in self.messages],
            "holding": list(self.holding),
            "next": {key: value for key, value in asdict(self.next).items() if value is not None},
            "allowed": [each.to_json() for each in self.allowed],
            "finished": self.finished,
        }


def reply(journal: Journal, agent: str, **outcome: Any) -> Reply:
    ledger, monitor = journal.ledger, journal.ledger.monitor
    node = monitor.semantics.node(monitor.state, monitor.number_of(agent))
    return Reply(
        agent=agent,
        next=_next_step(journal, agent),
        allowed=() if ledger.halted else monitor.allowed(agent),
        messages=tuple(mail_of(journal, journal.entry(seq)) for seq in ledger.seats[agent].unanswered),
        holding=tuple(monitor.protocol.resources[resource].name for resource in node.held),
        **outcome,
    )


def mail_of(journal: Journal, received: Entry) -> Mail:
    assert received.action
    sender, label = received.action.arguments
    return Mail(sender, label, journal.entry(received.origin).payload if received.origin else None)


def _next_step(journal: Journal, agent: str) -> NextStep:
    ledger, monitor, protocol = journal.ledger, journal.ledger.monitor, journal.ledger.monitor.protocol
    node = monitor.semantics.node(monitor.state, monitor.number_of(agent))
    details: dict[str, Any] = {}
    match step := node.step:
        case Work():
            results = {name: journal.entry(ledger.results[name]).payload for name in step.after}
            inputs = {name: result for name, result in results.items() if result is not None}
            details = {
                "name": step.name,
                "instructions": step.instructions,
                "may_fail": step.may_fail,
                "inputs": inputs,
            }
            text = f"Do the work {step.name}, and report it when it is over. {step.instructions}".strip()
        case Decide(question, options):
            details, text = (
                {"question": question, "options": options},
                f"Decide: {question} Options: {', '.join(options)}.",
            )
        case Send(to, label):
            details = {"to": protocol.agents[to].name, "label": label}
            full = "" if monitor.allowed(agent) else " Its inbox is full, so repeat the send while it answers pending."
            text = f"Send {label} to {protocol.agents[to].name}.{full}"
        case Receive() | Acquire():
            text = f"Call next, which waits for {awaited(protocol, step)}."
        case End(verb):
            text = "You have finished." if verb == "finish" else "You count as crashed, and take no more steps."
        case _:
            text = f"Call next, which {describe(protocol, step, Plain.DONE)}."
    return NextStep(verb=step.verb, text=text, line=node.site.line, **details)
