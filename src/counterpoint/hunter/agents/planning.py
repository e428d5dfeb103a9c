"""What to ask for next. It follows from memory alone, so a resumed hunt goes on as if it had never stopped."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator

from counterpoint.hunter.agents.briefing import Briefing
from counterpoint.hunter.agents.grounds import Ground
from counterpoint.hunter.agents.legality import likeness
from counterpoint.hunter.agents.memory import Memory
from counterpoint.hunter.agents.records import Assignment, Attempt, Pattern, clip
from counterpoint.hunter.scenarios import patterns

_VARIANTS = {
    "elsewhere": "Find another place in the code that makes the same assumption.",
    "timing": "Break the same assumption with other timing: another order, another fault, or during another feature.",
    "harm": "Go on from there, from a stall or a broken internal rule, to harm that a client can see.",
}


class Planner:
    """First the variants of each bug, then each pattern once, and then the invariant that has been tried least."""

    def __init__(self, ground: Ground, briefing: Briefing, memory: Memory, admits: Callable[[str], bool]) -> None:
        """`admits` chooses among the pack's patterns, by name."""
        self._briefing, self._memory = briefing, memory
        pack, survey = briefing.pack, memory.survey
        fitting = [each for each in patterns(pack) if admits(each.name) and ground.suits(each)]
        shipped = [Pattern(name=each.name, idea=each.hypothesis, invariant=each.expect) for each in fitting]
        for pattern in shipped:
            memory.keep_pattern(pack.name, pattern, is_learned=False)
        about = " ".join([survey.protocol, *survey.promises]) if survey else ""
        ranked = sorted(memory.learned_patterns(pack.name) + shipped, key=lambda each: -likeness(each.idea, about))
        self._patterns = [each for each in ranked if each.invariant in briefing.invariants]

    def next(self, fruitful: Collection[int]) -> Assignment:
        """`fruitful` are the attempts that found a new cause, which nobody doubts."""
        given = {(each.assignment.kind, each.assignment.topic) for each in self._memory.attempts.values()}
        fresh = (each for each in self._candidates(fruitful) if (each.kind, each.topic) not in given)
        return next(fresh, None) or self._open()

    def _candidates(self, fruitful: Collection[int]) -> Iterator[Assignment]:
        for number in fruitful:
            for way, request in _VARIANTS.items():
                text = f"{_bug(self._memory.attempts[number])}\n{request}"
                yield Assignment(kind="variant", topic=f"{way} of {number}", text=text)
        for pattern in self._patterns:
            text = f"See whether this known pattern of bug occurs here. It breaks {pattern.invariant}.\n{pattern.idea}"
            yield Assignment(kind="pattern", topic=pattern.name, text=text)

    def _open(self) -> Assignment:
        attempts, survey = self._memory.attempts.values(), self._memory.survey
        tried = Counter(each.assignment.topic for each in attempts)
        tried.update(each.hypothesis.invariant for each in attempts if each.hypothesis)
        invariant = min(self._briefing.invariants, key=tried.__getitem__)
        files = survey.key_files if survey else ()
        start = f" Start from {files[len(attempts) % len(files)]}." if files else ""
        return Assignment(kind="open", topic=invariant, text=f"Look for a way to break {invariant}.{start}")


def _bug(attempt: Attempt) -> str:
    assert attempt.hypothesis
    where = ", ".join(map(str, attempt.hypothesis.suspects))
    return f"A test of this idea found a bug: {attempt.hypothesis.claim} {where}\nThe judge: {clip(attempt.note, 300)}"
