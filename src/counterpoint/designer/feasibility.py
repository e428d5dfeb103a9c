"""Requirements that no protocol can meet. Each comes with the choice that only the task's owner can make."""

from collections.abc import Iterator

from counterpoint.designer.topology import Topology
from counterpoint.protocol.narration import listing


def dilemmas(topology: Topology) -> list[str]:
    """These are certain, and not complete: a task without any may still have no protocol."""
    return [*_supplies(topology), *_orders(topology)]


def _supplies(topology: Topology) -> Iterator[str]:
    for resource in topology.resources:
        takers = [work for work in topology.work if resource.name in work.takes]
        if resource.kind == "stock" and not resource.refilled_by:
            for work in (each for each in takers if each.repeats):
                yield (
                    f"{work.name} may be repeated without a limit, but each attempt uses up one of {resource.size} "
                    f"{resource.name}. Choose: limit the attempts and say what happens then, or let an agent refill it."
                )
            needed = {work.name for work in takers if (work.name,) in topology.goals}
            if len(needed) > resource.size:
                yield (
                    f"{listing(sorted(needed))} must be done, and take more than the {resource.size} {resource.name} "
                    "that there is. Choose: provide more, let an agent refill it, or drop a goal."
                )
        if resource.kind == "pool" and not resource.size and any(resource.name in work.uses for work in topology.work):
            yield f"Work needs the pool {resource.name}, which has no slot. Choose a size for it."


def _orders(topology: Topology) -> Iterator[str]:
    possible: set[str] = set()
    while ready := {work.name for work in topology.work if possible.issuperset(work.after)} - possible:
        possible |= ready
    if stuck := sorted({work.name for work in topology.work} - possible):
        yield f"{listing(stuck)} can never start, since each must come after one of them. Choose which order to drop."
    for work in topology.work:
        for earlier in (each for each in topology.work if each.name in work.after):
            if earlier.name in work.excludes or work.name in earlier.excludes:
                yield f"{work.name} must come after {earlier.name}, yet the two exclude each other. Choose one rule."
