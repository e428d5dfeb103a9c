"""What the honest nodes and their clients did, in order. The rules judge that, and nothing else."""

from collections.abc import Mapping
from typing import Any

from .values import Record, Value, plain


class History:
    """Each event in `run` has its time `at`, its `node`, that node's `name`, and in which `life` of it."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        events: dict[str, Value] = {kind: [] for kind in ("states", "applies", "notes", "acts", "crashes", "requests")}
        run: Value = Record(settings=plain(settings), **events)
        self.run = run
        self.run.nodes = [
            Record(node=node, name=f"n{identity}" + "'" * (node != identity), life=0, state=Record())
            for node, identity in enumerate(settings["identities"])
        ]
        for node in self.run.nodes:
            node.up, node.gone, node.honest = False, False, settings["identities"][node.node] not in settings["faulty"]
        self._time = 0

    def add(self, kind: str, node: int, /, **details: Any) -> None:
        self._time += 1
        known = self.run.nodes[node]
        if known.honest or kind == "requests":  # A client cannot know whom it asks.
            stamp = {"at": self._time, "node": node, "name": known.name, "life": known.life}
            self.run[kind].append(plain(details | stamp))

    def answer(self, node: int, op: int, status: str, value: Any = None) -> None:
        self._time += 1
        for request in self.run.requests:
            if request.args.op == op and not request.answered and status != "unknown" and self.run.nodes[node].honest:
                request.answered, request.status, request.value = self._time, status, plain(value)

    def observe(self, node: int, fields: Mapping[str, Any], *, is_storing: bool) -> None:
        """Add the node's whole state as it is `now` and as it was `before`, if those differ."""
        before = self.run.nodes[node].state
        now: Value = Record(**vars(before) | vars(plain(fields)))
        if now == before:
            return
        if self.run.settings.has_raft_log and now.log != before.log:
            # The adapter shows only what has changed. `entries` is the whole log.
            first, start, fresh = now.log
            now.entries = [entry for entry in before.entries or () if first <= entry.index < start]
            now.entries += [Record(index=at, term=each[0], command=each[1]) for at, each in enumerate(fresh, start)]
        self.run.nodes[node].state = now
        self.add("states", node, now=now, before=before, is_storing=is_storing)
