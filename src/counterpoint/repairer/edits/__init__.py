"""The edits that a repair tries. Each family looks at the counterexample and proposes texts; only the checker judges.

An edit need not be right, or even compile. It must not change what the author meant more than its cost admits.
"""

from counterpoint.repairer.edits import (
    handshakes,
    holding,
    joins,
    labels,
    leftovers,
    lock_order,
    loops,
    moves,
    notices,
    outcomes,
)
from counterpoint.repairer.scene import Candidate, Scene

_FAMILIES = (lock_order, outcomes, holding, labels, loops, joins, leftovers, notices, handshakes, moves)


def propose(scene: Scene) -> list[Candidate]:
    """Every edit that might help, cheapest first."""
    found = [candidate for family in _FAMILIES for candidate in family.propose(scene)]
    return sorted(found, key=lambda candidate: candidate.cost)
