"""One replica: the commit protocol (figure 2) and recovery (figure 3). Its host does all input and output."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from epaxos.executor import Executor
from epaxos.messages import Ballot, Command, Instance, Message, Proposal, Record, Status

_ANSWERS = {"pre_accept": "pre_accept_reply", "accept": "accept_reply", "prepare": "promise"}


class Host(Protocol):
    def send(self, receiver: int, message: Message) -> None: ...

    def store(self, instance: Instance, record: Record) -> None:
        """Returns once the record would survive a crash."""

    def execute(self, instance: Instance, proposal: Proposal) -> None: ...


@dataclass
class Round:
    """A request that this replica has sent to all, and the answers so far."""

    request: Message
    answers: dict[int, Record] = field(default_factory=dict)

    def awaits(self, answer: Message) -> bool:
        return answer.ballot == self.request.ballot and answer.type == _ANSWERS[self.request.type]


class Replica:
    executor_class = Executor

    def __init__(self, me: int, size: int, host: Host, stored: Mapping[Instance, Record]) -> None:
        self.me, self.size, self.host = me, size, host
        self.majority, self.fast_quorum = size // 2 + 1, size - 1
        self.records: dict[Instance, Record] = {}
        self.commands: dict[str, dict[Instance, Command]] = {}
        """The conflict index: for each key, every command that was seen on it."""
        self.rounds: dict[Instance, Round] = {}
        self.executor = self.executor_class(host.execute)
        self._proposed = max((instance.number for instance in stored if instance.leader == me), default=0)
        for instance, record in sorted(stored.items()):
            self._adopt(instance, record)

    # What the host calls.

    def propose(self, command: Command) -> Instance:
        self._proposed += 1
        instance = Instance(self.me, self._proposed)
        self._ask(Message("pre_accept", instance, Ballot(0, self.me), self._extended(instance, Proposal(command))))
        return instance

    def receive(self, sender: int, message: Message) -> None:
        instance, record = message.instance, self.record(message.instance)
        if record.status is Status.COMMITTED:
            if message.type in _ANSWERS:
                self._send(sender, Message("commit", instance, record.voted, record.proposal))
        elif message.type == "commit":
            self._store(instance, Record(record.promised, message.ballot, Status.COMMITTED, message.proposal))
        elif message.type in _ANSWERS:
            self._answer(sender, message, record)
        elif message.type == "reject":
            self._promise(instance, message.record.promised)
        elif (round := self.rounds.get(instance)) and round.awaits(message):
            round.answers[sender] = message.record
            self._conclude(round, is_patient=True)

    def tick(self) -> None:
        """Stop waiting for fast quorums."""
        for round in list(self.rounds.values()):
            self._conclude(round, is_patient=False)

    def recover(self) -> None:
        """Take over each instance that is known of and not committed."""
        open_ones = {instance for instance, record in self.records.items() if record.status is not Status.COMMITTED}
        for instance in sorted(open_ones | self.executor.missing()):
            self._ask(Message("prepare", instance, Ballot(self.record(instance).promised.round + 1, self.me)))

    # As an acceptor.

    def _answer(self, sender: int, request: Message, record: Record) -> None:
        instance, ballot = request.instance, request.ballot
        if ballot < record.promised:
            self._send(sender, Message("reject", instance, ballot, record=record))
            return
        status = record.status if record.voted == ballot else Status.UNSEEN  # A late copy must undo nothing.
        if request.type == "prepare":
            self._promise(instance, ballot)
        elif request.type == "pre_accept" and status < Status.PRE_ACCEPTED:
            proposal = self._extended(instance, request.proposal)
            self._store(instance, Record(ballot, ballot, Status.PRE_ACCEPTED, proposal, proposal == request.proposal))
        elif request.type == "accept" and status < Status.ACCEPTED:
            self._store(instance, Record(ballot, ballot, Status.ACCEPTED, request.proposal))
        answer = record if request.type == "prepare" else self.record(instance)
        self._send(sender, Message(_ANSWERS[request.type], instance, ballot, record=answer))

    def _promise(self, instance: Instance, ballot: Ballot) -> None:
        if ballot > (record := self.record(instance)).promised:
            self._store(instance, record._replace(promised=ballot))

    def _extended(self, instance: Instance, proposal: Proposal) -> Proposal:
        """The proposal, placed after every conflicting command that this replica has seen."""
        command = proposal.command
        assert command is not None, "A no-op is never pre-accepted."
        seen = self.commands.get(command.key, {})
        conflicts = [other for other, rival in seen.items() if other != instance and command.conflicts_with(rival)]
        seq = 1 + max((self.records[other].proposal.seq for other in conflicts), default=0)
        return Proposal(command, max(seq, proposal.seq), proposal.deps.union(conflicts))

    # As the owner of a ballot.

    def _conclude(self, round: Round, *, is_patient: bool) -> None:
        request, answers = round.request, list(round.answers.values())
        if len(answers) < self.majority:
            return
        is_fast = request.ballot.round == 0 and all(each.is_unchanged for each in answers)
        if request.type == "prepare":
            self.resume(request, round.answers)
        elif request.type == "accept" or (is_fast and len(answers) >= self.fast_quorum):
            self._broadcast(request._replace(type="commit"))
        elif not (is_fast and is_patient):
            seq = max(each.proposal.seq for each in answers)
            deps = frozenset[Instance]().union(*(each.proposal.deps for each in answers))
            self._ask(request._replace(type="accept", proposal=request.proposal._replace(seq=seq, deps=deps)))

    def resume(self, prepare: Message, promises: Mapping[int, Record]) -> None:
        """Go on with whatever may have been committed. A replica that knows of a commit has sent that instead."""
        instance = prepare.instance
        votes = [each for each in promises.values() if each.status is not Status.UNSEEN]
        last = max(votes, key=lambda each: (each.voted, each.status), default=Record())
        unchanged = [each for each in votes if each.voted.round == 0 and each.is_unchanged]
        # A fast quorum lacks one replica at most, so it shows in all of these promises but one. And with the leader
        # those are a majority, so their attributes miss no conflict even if there was no commit. A leader that has
        # promised has not taken the fast path, and now never will.
        may_be_fast = instance.leader not in promises and len(unchanged) >= self.majority - 1
        if last.status is not Status.PRE_ACCEPTED:  # What was accepted last, or else the no-op.
            self._ask(prepare._replace(type="accept", proposal=last.proposal))
        elif last.voted.round == 0 and may_be_fast:
            self._ask(prepare._replace(type="accept", proposal=unchanged[0].proposal))
        else:
            self._ask(self.start_over(prepare, last.proposal))

    def start_over(self, prepare: Message, proposal: Proposal) -> Message:
        """Nothing was committed, and no majority vouches for these attributes. So gather them again."""
        return prepare._replace(type="pre_accept", proposal=proposal)

    def _ask(self, request: Message) -> None:
        self.rounds[request.instance] = Round(request)
        self._broadcast(request)

    def _broadcast(self, message: Message) -> None:
        """To itself first, so that it has stored what it tells the others."""
        for receiver in sorted(range(self.size), key=lambda each: each != self.me):
            self._send(receiver, message)

    def _send(self, receiver: int, message: Message) -> None:
        if receiver == self.me:
            self.receive(self.me, message)
        else:
            self.host.send(receiver, message)

    # Its memory.

    def record(self, instance: Instance) -> Record:
        return self.records.get(instance) or Record()

    def _store(self, instance: Instance, record: Record) -> None:
        self.host.store(instance, record)
        self._adopt(instance, record)

    def _adopt(self, instance: Instance, record: Record) -> None:
        self.records[instance] = record
        if record.proposal.command:
            self.index(instance, record.proposal.command)
        round = self.rounds.get(instance)
        if round and (round.request.ballot < record.promised or record.status is Status.COMMITTED):
            del self.rounds[instance]
        if record.status is Status.COMMITTED:
            self.executor.add(instance, record.proposal)

    def index(self, instance: Instance, command: Command) -> None:
        self.commands.setdefault(command.key, {})[instance] = command
