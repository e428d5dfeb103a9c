"""Published bugs, planted on purpose. Each is the correct replica with one method changed."""

from collections.abc import Mapping

from epaxos.executor import Executor
from epaxos.messages import Command, Instance, Message, Proposal, Record, Status
from epaxos.replica import Replica


class OneBallotVariable(Replica):
    """One variable holds both ballots, so an earlier recovery's promise makes an old vote look new."""

    def resume(self, prepare: Message, promises: Mapping[int, Record]) -> None:
        super().resume(prepare, {sender: each._replace(voted=each.promised) for sender, each in promises.items()})


class RecoveryKeepsOwnDependencies(Replica):
    """A replica that has pre-accepted the command takes its own attributes for those of a majority."""

    def start_over(self, prepare: Message, proposal: Proposal) -> Message:
        own = self.record(prepare.instance)
        if own.status is Status.PRE_ACCEPTED:
            return prepare._replace(type="accept", proposal=own.proposal)
        return super().start_over(prepare, proposal)


class FirstCommandNotIndexed(Replica):
    """The first command on a key makes that key's entry in the conflict index, and is not put into it."""

    def index(self, instance: Instance, command: Command) -> None:
        if command.key in self.commands:
            super().index(instance, command)
        else:
            self.commands[command.key] = {}


class _ExecutorWithoutTieBreak(Executor):
    def order(self, component: list[Instance]) -> list[Instance]:
        return sorted(component, key=lambda instance: self.pending[instance].seq)


class EqualSequenceNumbers(Replica):
    """A cycle is sorted by sequence number alone, so equals stay in the order in which the search met them."""

    executor_class = _ExecutorWithoutTieBreak


class ExecutorBlocksRecovery(Replica):
    """The executor's thread also starts recoveries, and does not get to that while it waits for a dependency."""

    def recover(self) -> None:
        if not self.executor.pending:
            super().recover()


BUGS: dict[str, type[Replica]] = {
    "one_ballot_variable": OneBallotVariable,
    "recovery_keeps_own_dependencies": RecoveryKeepsOwnDependencies,
    "first_command_not_indexed": FirstCommandNotIndexed,
    "equal_sequence_numbers": EqualSequenceNumbers,
    "executor_blocks_recovery": ExecutorBlocksRecovery,
}
