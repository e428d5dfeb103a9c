"""Write a protocol out as the kernel's records."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from counterpoint.checker import dependence
from counterpoint.checker.dependence import Ability
from counterpoint.checker.kernel import records as r
from counterpoint.checker.kernel.memory import WORD_BITS, WORD_MASK, Model
from counterpoint.checker.layout import Field, Layout
from counterpoint.protocol import Node, Semantics
from counterpoint.protocol.semantics import Channel, private_fault
from counterpoint.protocol.steps import (
    CRASHED,
    Acquire,
    Chose,
    Decide,
    End,
    Got,
    Outcome,
    Plain,
    Receive,
    Release,
    Send,
    Step,
    Took,
    Work,
)


class _Choice(NamedTuple):
    """A choice's record without its edge, in the order of the columns."""

    outcome: Outcome
    kind: int = r.ALWAYS
    effects: int = 0
    rivals: int = 0
    subject: int = 0
    label: int = 0
    skips: int = 0
    enablers: int = 0

    def row(self, edge: int) -> tuple[int, ...]:
        return self.kind, edge, *self[2:]


class Tables:
    def __init__(self, semantics: Semantics, layout: Layout, *, reduce: bool, survey: bool) -> None:
        self._semantics = semantics
        self._protocol = protocol = semantics.protocol
        self._layout = layout
        self._futures = dependence.Futures(semantics) if reduce else None
        self._rows = array("q", [1])  # The empty list, at 0.
        self._records: dict[tuple[int, ...], int] = {}
        self._lists: dict[tuple[int, ...], int] = {(): 0}
        self._watch_lists: dict[tuple[Ability, ...], int] = {}
        self._mark_count = 0
        self._queues = {channel: self._queue(channel) for channel in layout.queues}
        self._stocks = {key: self._stock(key) for key in layout.limits if isinstance(key, int)}
        self._nodes: list[list[tuple[int, list[Outcome]]]] = []
        """For each agent and node, its mark and the outcomes of its edges."""
        agents = [self._agent(number) for number in range(len(protocol.agents))]
        self._goal_marks = [self._marks(1) for _ in protocol.goals]
        goals = [self._checks([], [layout.done[n] for n in goal.names if n in layout.done]) for goal in protocol.goals]

        self.model = model = Model()
        model.rows, model.width, model.marks = self._rows, layout.width, bytearray(self._mark_count)
        model.agent_count, model.agents = len(agents), self._append(chain.from_iterable(agents))
        model.queues = self._list(self._queues.values())
        model.goals = self._list(chain.from_iterable(zip(goals, self._goal_marks, strict=True)))
        model.moves_max = sum(1 + max(len(outcomes) for _, outcomes in nodes) for nodes in self._nodes)
        model.crashes, model.reduce, model.survey = min(semantics.crashes, len(agents)), reduce, survey

    def widen(self, record: int) -> None:
        channel = self._rows[record + r.QUEUE_SENDER], self._rows[record + r.QUEUE_RECEIVER]
        self._layout.widen(self._layout.queues[channel])
        self._rows[record + r.QUEUE_SLOTS] = self._slots(channel)
        self.model.width = self._layout.width

    def edges_taken(self) -> Iterator[tuple[int, Node, Outcome]]:
        for number, agent in enumerate(self._protocol.agents):
            for node, (mark, outcomes) in zip(agent.nodes, self._nodes[number], strict=True):
                yield from ((number, node, each) for at, each in enumerate(outcomes, mark + 1) if self.model.marks[at])

    def nodes_at_fault(self) -> Iterator[tuple[int, Node]]:
        for number, agent in enumerate(self._protocol.agents):
            marked = zip(agent.nodes, self._nodes[number], strict=True)
            yield from ((number, node) for node, (mark, _) in marked if self.model.marks[mark])

    def labels_unread(self) -> Iterator[tuple[Channel, str]]:
        for channel, record in self._queues.items():
            mark, codes = self._rows[record + r.QUEUE_MARK], self._layout.queues[channel].codes
            yield from ((channel, label) for label, code in codes.items() if self.model.marks[mark + code])

    def goals_missed(self) -> int:
        return sum(self.model.marks[mark] for mark in self._goal_marks)

    def cuts(self) -> list[Channel | int]:
        """The queues and stocks at whose limit the search was cut."""
        marks: dict[Channel | int, int] = {key: self._rows[row + r.QUEUE_MARK] for key, row in self._queues.items()}
        marks.update((key, self._rows[row + r.STOCK_MARK]) for key, row in self._stocks.items())
        return [key for key, mark in marks.items() if self.model.marks[mark]]

    def _append(self, values: Iterable[int]) -> int:
        offset = len(self._rows)
        self._rows.extend(values)
        return offset

    def _record(self, *values: int) -> int:
        if values not in self._records:
            self._records[values] = self._append(values)
        return self._records[values]

    def _list(self, items: Iterable[int]) -> int:
        values = tuple(items)
        if values not in self._lists:
            self._lists[values] = self._append((len(self._rows) + 1 + len(values), *values))
        return self._lists[values]

    def _marks(self, count: int) -> int:
        self._mark_count += count
        return self._mark_count - count

    def _slots(self, channel: Channel) -> int:
        return self._list(64 * slot.word + slot.shift for slot in self._layout.queues[channel].slots)

    def _queue(self, channel: Channel) -> int:
        queue, receiver = self._layout.queues[channel], self._protocol.agents[channel[1]]
        discards = self._record(0, *(label in receiver.discards for label in queue.codes))
        columns = (self._slots(channel), queue.slots[0].mask, *channel, receiver.inbox or WORD_MASK, queue.limit)
        return self._append((*columns, queue.codes.get(CRASHED, 0), discards, self._marks(1 + len(queue.codes))))

    def _stock(self, stock: int) -> int:
        usual = self._protocol.resources[stock].capacity + 1
        return self._append((*self._layout.free[stock], usual, self._layout.limits[stock], self._marks(1)))

    def _agent(self, number: int) -> tuple[int, ...]:
        agent = self._protocol.agents[number]
        steps: dict[tuple[Step, bool], tuple[int, list[Outcome]]] = {}
        rows: list[int] = []
        self._nodes.append([])
        for place, node in enumerate(agent.nodes):
            key = node.step, isinstance(node.step, Release) and not node.edges
            record, outcomes = steps.get(key) or steps.setdefault(key, self._step(number, *key))
            # An edge is missing only where its choice is never open: the agent itself holds all of a resource.
            targets = self._append([node.edges.get(outcome, 0) for outcome in outcomes])
            mark = self._marks(1 + len(outcomes))
            may_crash = self._semantics.crashes and not agent.reliable and not node.is_end
            crash = self._crash(number, node) if may_crash else 0
            rows += record, targets, self._future(number, place), bool(private_fault(node)), crash, mark
            self._nodes[-1].append((mark, outcomes))
        queues = self._layout.queues
        incoming = self._list(self._queues[each] for each in queues if each[1] == number)
        outgoing = self._list(
            self._queues[each] for each in queues if each[0] == number and CRASHED in queues[each].codes
        )
        return *self._layout.places[number], self._append(rows), agent.crashed_place, incoming, outgoing

    def _step(self, agent: int, step: Step, is_bad_release: bool) -> tuple[int, list[Outcome]]:
        choices = [] if is_bad_release else list(self._choices(agent, step))
        listed = self._list(chain.from_iterable(choice.row(edge) for edge, choice in enumerate(choices)))
        timeout = checks = 0
        if isinstance(step, Receive | Acquire) and self._semantics.may_time_out(step.timeout):
            choices.append(_Choice(Plain.TIMED_OUT))
            timeout = self._record(*choices[-1].row(len(choices) - 1))
        if isinstance(step, Work):
            layout = self._layout
            clear = [*(layout.happened[name] for name in step.excludes), *_among(layout.barred, [step.name])]
            checks = self._checks([layout.done[name] for name in step.after], clear)
        return self._record(listed, timeout, checks, isinstance(step, End)), [choice.outcome for choice in choices]

    def _choices(self, agent: int, step: Step) -> Iterator[_Choice]:
        layout, watch = self._layout, self._watches
        match step:
            case Work():
                rivals = watch(dependence.work_rivals(step, self._protocol.awaited))
                undone, done = _among(layout.done, step.undoes), _among(layout.done, [step.name])
                yield _Choice(Plain.DONE, r.ALWAYS, self._effects(undone, done + self._history(step)), rivals)
                if step.may_fail:
                    yield _Choice(Plain.FAILED, r.ALWAYS, self._effects(undone), rivals)
            case Decide(_, options):
                yield from (_Choice(Chose(option)) for option in options)
            case Send(to, label):
                rivals, enablers = watch(dependence.send_rivals(agent, to)), watch(dependence.send_enablers(to))
                code = layout.queues[agent, to].codes[label]
                yield _Choice(Plain.DONE, r.SEND, 0, rivals, self._queues[agent, to], code, 0, enablers)
            case Receive(sources):
                for sender in sources:
                    yield from self._receptions(sender, agent, step)
            case Acquire(_, alternatives):
                for wanted in alternatives:
                    guards = self._list(chain.from_iterable(map(self._guard, wanted)))
                    rivals = watch(dependence.acquire_rivals(wanted))
                    yield _Choice(Took(wanted), r.ACQUIRE, self._effects(taken=wanted), rivals, guards)
            case Release(verb, resource):
                kind, rivals = r.PUT if verb == "put" else r.ALWAYS, watch(dependence.release_rivals([resource]))
                yield _Choice(Plain.DONE, kind, self._effects(given=[resource]), rivals, self._stocks.get(resource, 0))

    def _receptions(self, sender: int, receiver: int, step: Receive) -> Iterator[_Choice]:
        if queue := self._layout.queues.get((sender, receiver)):
            discards, record = self._protocol.agents[receiver].discards, self._queues[sender, receiver]
            skips = self._record(0, *(label in discards and not step.asks_for(label) for label in queue.codes))
            for label, code in queue.codes.items():
                if step.asks_for(label):
                    enablers = self._watches(dependence.receive_enablers(sender, receiver, label))
                    yield _Choice(Got(sender, label), r.RECEIVE, 0, 0, record, code, skips, enablers)

    def _guard(self, resource: int) -> tuple[int, int, int]:
        free = self._layout.free[resource]
        return free.word, free.in_place, self._watches(dependence.acquire_enablers(resource))

    def _crash(self, agent: int, node: Node) -> int:
        work = node.step if isinstance(node.step, Work) else None
        undone, history = (_among(self._layout.done, work.undoes), self._history(work)) if work else ([], [])
        rivals = self._watches(dependence.crash_rivals(agent, node.held))
        return self._record(self._effects(undone, history, given=node.held), rivals)

    def _history(self, work: Work) -> list[Field]:
        return _among(self._layout.happened, [work.name]) + _among(self._layout.barred, work.excludes)

    def _effects(
        self,
        cleared: Iterable[Field] = (),
        raised: Iterable[Field] = (),
        taken: Iterable[int] = (),
        given: Iterable[int] = (),
    ) -> int:
        clear, set_ = _by_word(cleared), _by_word(raised)
        add: dict[int, int] = defaultdict(int)
        for resources, sign in ((taken, -1), (given, +1)):
            for resource in resources:
                add[self._layout.free[resource].word] += sign << self._layout.free[resource].shift
        words = sorted({*clear, *set_, *add})
        return self._list(chain.from_iterable((word, ~clear[word], set_[word], add[word]) for word in words))

    def _checks(self, raised: Iterable[Field], clear: Iterable[Field]) -> int:
        ones, zeros = _by_word(raised), _by_word(clear)
        rows = ((word, ones[word] | zeros[word], ones[word]) for word in sorted({*ones, *zeros}))
        return self._list(chain.from_iterable(rows))

    def _future(self, agent: int, place: int) -> int:
        if not self._futures:
            return 0
        return self._record(*_words(self._futures.of[agent][place], self._futures.size(agent)))

    def _watches(self, abilities: Iterable[Ability]) -> int:
        key = tuple(abilities)
        if self._futures and key not in self._watch_lists:
            self._watch_lists[key] = self._list(
                value
                for agent, bits in sorted(self._futures.watches(key).items())
                for word, mask in enumerate(_words(bits, bits.bit_length()))
                if mask
                for value in (agent, word, mask)
            )
        return self._watch_lists.get(key, 0)


def _among(flags: Mapping[str, Field], names: Iterable[str]) -> list[Field]:
    return [flags[name] for name in names if name in flags]


def _by_word(fields: Iterable[Field]) -> dict[int, int]:
    masks: dict[int, int] = defaultdict(int)
    for each in fields:
        masks[each.word] |= each.in_place
    return masks


def _words(bits: int, size: int) -> list[int]:
    return [(bits >> shift) & WORD_MASK for shift in range(0, size, WORD_BITS)]
