"""Execute committed commands in the order of their dependencies (section 4.3.2)."""

from collections.abc import Callable

from epaxos.messages import Instance, Proposal


class Executor:
    def __init__(self, execute: Callable[[Instance, Proposal], None]) -> None:
        self.pending: dict[Instance, Proposal] = {}
        """Committed, and not yet executed."""
        self._execute = execute
        self._done: set[Instance] = set()
        self._waiting: dict[Instance, list[Instance]] = {}
        """For an instance that is not committed, those that were last held up by it."""

    def add(self, instance: Instance, proposal: Proposal) -> None:
        self.pending[instance] = proposal
        for root in [instance, *self._waiting.pop(instance, ())]:
            if root in self.pending and (missing := self._visit(root, [], {})):
                self._waiting.setdefault(missing, []).append(root)

    def missing(self) -> set[Instance]:
        """The dependencies that are not known to be committed."""
        return {each for proposal in self.pending.values() for each in proposal.deps - self._done} - self.pending.keys()

    def order(self, component: list[Instance]) -> list[Instance]:
        return sorted(component, key=lambda instance: (self.pending[instance].seq, instance))

    def _visit(self, instance: Instance, stack: list[Instance], lowest: dict[Instance, int]) -> Instance | None:
        """Tarjan's algorithm, which completes each strongly connected component after all that it depends on.
        It stops at a dependency that is not committed, and returns that."""
        deps = self.pending[instance].deps - self._done
        if uncommitted := deps.difference(self.pending):
            return max(uncommitted)
        position = lowest[instance] = len(stack)
        stack.append(instance)
        for dep in sorted(deps):
            if dep in self.pending and dep not in lowest and (missing := self._visit(dep, stack, lowest)):
                return missing
            if dep in self.pending and lowest[dep] < lowest[instance]:
                lowest[instance] = lowest[dep]
        if lowest[instance] == position:
            for member in self.order(stack[position:]):
                self._done.add(member)
                self._execute(member, self.pending.pop(member))
            del stack[position:]
        return None
