"""The edits that a repair tries. Each family looks at the counterexample and proposes texts; only the checker judges.

An edit need not be right, or even compile. It must not change what the author meant more than its cost admits.
"""

from counterpoint.repairer.edits import handshakes, holding, joins, labels, leftovers, lock_order, moves, notices
from counterpoint.repairer.scene import Candidate, Scene

_FAMILIES = (lock_order, holding, labels, joins, leftovers, notices, handshakes, moves)


def propose(scene: Scene) -> list[Candidate]:
    """Every edit that might help, cheapest first."""
    found = sorted((each for family in _FAMILIES for each in family.propose(scene)), key=lambda each: each.cost)
    unique: dict[str, Candidate] = {}
    for candidate in found:
        unique.setdefault(candidate.text, candidate)
    return list(unique.values())
