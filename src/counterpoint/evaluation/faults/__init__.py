"""Seeded faults: the ways in which people and models go wrong when they write a protocol.

The kinds describe what the author did, not what a repair can undo. A kind stays whether or not it can be mended.
"""

from counterpoint.evaluation.faults.seeding import KINDS, LIMITS, Discard, Mutant, mutants, seed_faults

__all__ = ["KINDS", "LIMITS", "Discard", "Mutant", "mutants", "seed_faults"]
