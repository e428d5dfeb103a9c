"""For any system whose nodes apply one agreed sequence of commands."""

from typing import ClassVar

from counterpoint.hunter.simulator.cluster import Cluster, Node, Operation, View, shown
from counterpoint.hunter.simulator.oracle import Oracle
from counterpoint.hunter.simulator.pack import PackAction

COMPACT = PackAction(
    summary="The node takes a snapshot and drops its log.",
    phrase="compacts its log",
    is_rare=True,
    is_independent=True,
    leaves_behind=True,
    plural="compactions",
)


class LogView(View):
    """The view that `Agreement` and `NoLostWrite` need. It follows the effects `apply` and `restore`."""

    counts: ClassVar[tuple[str, ...]] = ("commits",)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.agreed: dict[int, tuple[int | str, Node]] = {}
        """What was first applied at each index, and by whom."""
        self.indexes: dict[int | str, int] = {}
        """Where each command was first applied."""
        self.reached: dict[Node, int] = {}
        """The last index that each node has applied or restored since it booted."""

    def booted(self, node: Node) -> None:
        self.reached.pop(node, None)

    def applied(self, node: Node, index: int, command: int | str) -> None:
        self.reached[node] = index
        if index not in self.agreed:
            self.agreed[index] = (command, node)
            self.indexes.setdefault(command, index)
            self.cluster.coverage["commits"] += 1

    def restored(self, node: Node, index: int) -> None:
        self.reached[node] = index

    def lagging(self, operation: Operation) -> list[Node]:
        index = self.indexes.get(operation.number, -1)
        return [node for node in self.members(operation) if self.reached.get(node, -1) < index]


class Agreement(Oracle[LogView]):
    """All nodes apply the same command at each index, in order and without gaps."""

    name, grade = "agreement", "harm"

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._last: dict[Node, int] = {}
        self._highest: dict[Node, int] = {}

    def booted(self, node: Node) -> None:
        self._last.pop(node, None)  # It may apply its log again.

    def restored(self, node: Node, index: int) -> None:
        self._last[node] = index

    def applied(self, node: Node, index: int, command: int | str) -> None:
        first, other = self.view.agreed[index]
        last, highest = self._last.get(node), self._highest.get(node)
        if first != command:
            summary = f"{node} applied {shown(command)} at index {index}, where {other} had applied {shown(first)}"
            self.report(summary, how="differs")
        elif last is not None and index <= last:
            self.report(f"{node} applied index {index} when it had already reached {last}", how="repeats")
        elif (before := highest if last is None else last) is not None and index > before + 1:
            self.report(f"{node} applied index {index} straight after {before}", how="skips")
        self._last[node], self._highest[node] = index, max(index, highest or index)


class NoLostWrite(Oracle[LogView]):
    """A write that was acknowledged keeps its place in every node's sequence."""

    name, grade = "no_lost_write", "harm"

    def applied(self, node: Node, index: int, command: int | str) -> None:
        first, _ = self.view.agreed[index]
        operation = self.cluster.operations.get(first) if first != command and isinstance(first, int) else None
        if operation and operation.status == "ok":
            self.report(f"{shown(first)} was acknowledged at index {index}, where {node} applied {shown(command)}")
