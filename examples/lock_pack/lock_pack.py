"""A whole pack, for lock services. Install this folder with pip, and `counterpoint packs` lists it."""

from collections.abc import Mapping
from typing import Any

from counterpoint.packs import CRASH_FAULTS, Node, NoPanic, Oracle, Pack, PackAction


class MutualExclusion(Oracle):
    """At most one running node holds the lock."""

    name, grade, needs = "mutual_exclusion", "harm", frozenset({"holds"})

    def changed(self, node: Node, before: Mapping[str, Any]) -> None:
        holders = [each for each in self.cluster.nodes if each.is_up and each.state.get("holds")]
        if len(holders) > 1:
            self.report(f"{holders[0]} and {holders[1]} both hold the lock")


PACK = Pack(
    name="locks",
    summary="A service that grants one lock.",
    guidance="Ask what the service remembers of a grant after a restart.",
    faults=CRASH_FAULTS,
    oracles=(MutualExclusion, NoPanic),
    actions={
        "lock": PackAction(summary="The node asks for the lock.", phrase="asks for the lock", is_request=True),
        "unlock": PackAction(summary="The node gives the lock back.", phrase="unlocks"),
    },
    messages=("request", "grant", "release"),
    observations={"holds": "Whether the node believes that it holds the lock."},
)
