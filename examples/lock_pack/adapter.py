"""A lock service for that pack, with node 0 as its server. `--set stores_holder=false` plants a bug."""

from collections.abc import Mapping, Sequence
from typing import Any

from counterpoint import Adapter, Description


class LockService(Adapter):
    def describe(self) -> Description:
        return Description(
            pack="locks",
            nodes=(3,),
            faults=frozenset({"crash", "restart"}),
            actions=("lock", "unlock"),
            knobs={"stores_holder": (True,)},
            observes=frozenset({"holds"}),
        )

    def reset(self, nodes: int, knobs: Mapping[str, Any], identities: Sequence[int], verbose: bool) -> None:
        self.stores_holder, self.holds = knobs["stores_holder"], [False] * nodes

    def boot(self, node: int, disk: Mapping[str, Any], seed: int, now: float) -> None:
        self.holds[node] = False
        if node == 0:
            self.holder = disk.get("holder")

    def act(self, node: int, name: str, args: Mapping[str, Any]) -> None:
        if name == "lock":
            self.send(0, "request", ("request", args["op"]))
        elif self.holds[node]:
            self.holds[node] = False
            self.send(0, "release", ("release", None))

    def deliver(self, node: int, sender: int, body: Any) -> None:
        kind, op = body
        if kind == "grant":
            self.holds[node] = True
            self.result(op, "ok")
        elif kind == "release" or self.holder is None:
            self.holder = sender if kind == "request" else None
            if self.stores_holder:
                self.write("holder", self.holder)
            if kind == "request":
                self.send(sender, "grant", ("grant", op))

    def observe(self, node: int) -> Mapping[str, Any]:
        return {"holds": self.holds[node]}
