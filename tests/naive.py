"""The checker's naive twin: every state, through the step function, in a dict."""

from collections import defaultdict
from dataclasses import dataclass

from counterpoint.protocol import Kind
from counterpoint.protocol.steps import Plain, Work


@dataclass
class Truth:
    states: int
    kinds: set
    reached: set
    ends: set
    """The states in which nobody can step."""


def search_naively(semantics, *, strict=False, states_max=3_000):
    """Every kind of violation that a protocol has, or None if it has too many states."""
    states = [semantics.initial()]
    seen, kinds, reached = set(states), set(), set()
    successors, predecessors = defaultdict(set), defaultdict(set)
    for state in states:
        kinds.update(fault.kind for fault in semantics.faults(state))
        for move in semantics.moves(state):
            following = semantics.apply(state, move)
            if move.outcome is not Plain.CRASHED:
                successors[state].add(following)
                predecessors[following].add(state)
                if isinstance(step := semantics.node(state, move.agent).step, Work):
                    reached.add(step.name)
            if following not in seen:
                seen.add(following)
                states.append(following)
        if len(states) > states_max:
            return None

    can_stop = {state for state in states if not successors[state]}
    must_stop, ends = set(can_stop), set(can_stop)
    for settled, enough in ((can_stop, any), (must_stop, all)):
        pending = list(settled)
        while pending:
            for state in predecessors[pending.pop()] - settled:
                if enough(following in settled for following in successors[state]):
                    settled.add(state)
                    pending.append(state)
    kinds |= {Kind.LIVELOCK} if can_stop != seen else set()
    kinds |= {Kind.ENDLESS} if strict and must_stop != seen else set()
    return Truth(len(states), kinds, reached, ends)
