"""Isolation levels. Each forbids all that those before it do."""

import re
from collections.abc import Mapping
from enum import IntEnum
from typing import Any

from counterpoint.errors import CounterpointError, suggestion

SAME = "same"
"""The value of the knob `expect` that stands for the level in use."""


class Level(IntEnum):
    READ_UNCOMMITTED = 1
    READ_COMMITTED = 2
    REPEATABLE_READ = 3
    """The name has two meanings: read locks on rows (Adya's PL-2.99), and snapshot isolation. The first allows
    phantoms and the second write skew, so only what both forbid can be held against a database."""
    SNAPSHOT_ISOLATION = 4
    SERIALIZABLE = 5

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


def level_named(text: Any, knob: str) -> Level:
    levels = {str(level): level for level in Level}
    name = re.sub(r"[\s_-]+", " ", str(text)).strip().lower()
    if name not in levels:
        offer = suggestion(name, levels, f"The levels are {', '.join(levels)}.")
        raise CounterpointError(f"--{knob}: There is no isolation level {str(text)[:60]!r}. {offer}")
    return levels[name]


def level_in_use(knobs: Mapping[str, Any]) -> Level:
    if "isolation" not in knobs:
        raise CounterpointError("An adapter for the pack transactions needs the knob `isolation`. Describe it.")
    return level_named(knobs["isolation"], "isolation")


def level_expected(knobs: Mapping[str, Any]) -> Level:
    return level_in_use(knobs) if knobs.get("expect", SAME) == SAME else level_named(knobs["expect"], "expect")
