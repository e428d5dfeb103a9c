"""Cut a counterexample down to the steps that matter."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from counterpoint.checker.results import Counterexample
from counterpoint.protocol import Fault, Kind, Move, Semantics, State

_REPLAYED_MOVES_MAX = 200_000


def replay(semantics: Semantics, moves: Iterable[Move], start: State | None = None) -> list[State] | None:
    """The states of a run, the first included, or `None` if the step function does not allow it."""
    states = [start or semantics.initial()]
    for move in moves:
        if not semantics.allows(states[-1], move):
            return None
        states.append(semantics.apply(states[-1], move))
    return states


def shows(semantics: Semantics, found: Counterexample, state: State) -> bool:
    """Whether a state has the counterexample's fault, or lies on its loop."""
    if not found.loop:
        return Fault(found.kind, found.agent) in semantics.faults(state)
    states = replay(semantics, found.loop, state)
    return states is not None and states[-1] == state


def minimise(semantics: Semantics, found: Counterexample) -> Counterexample:
    """Drop steps for as long as the run still ends in the same fault at the same place."""
    states = replay(semantics, found.moves)
    assert states and shows(semantics, found, states[-1]), "The counterexample does not replay."
    same = _same_fault(semantics, found, states[-1])
    moves, budget = found.moves, _REPLAYED_MOVES_MAX
    improved = True
    while improved:
        improved = False
        for candidate in _shorter(moves, states):
            budget -= len(candidate) + len(found.loop)
            if budget < 0:
                break
            if (replayed := replay(semantics, candidate)) and same(replayed[-1]):
                moves, states, improved = candidate, replayed, True
                break
    return found._replace(moves=moves)


def _same_fault(semantics: Semantics, found: Counterexample, last: State) -> Callable[[State], bool]:
    def waiting(state: State) -> set[tuple[int, int]]:
        agents = (agent for agent in range(len(state.places)) if not semantics.node(state, agent).is_end)
        return {(agent, state.places[agent]) for agent in agents if not semantics.outcomes(state, agent)}

    # The agents that a livelock leaves waiting are its explanation, so they stay.
    stuck = waiting(last) if found.kind is Kind.LIVELOCK else set()

    def same(state: State) -> bool:
        if (
            found.agent is not None
            and semantics.node(state, found.agent).site != semantics.node(last, found.agent).site
        ):
            return False
        return shows(semantics, found, state) and (not stuck or stuck <= waiting(state))

    return same


def _shorter(moves: tuple[Move, ...], states: Sequence[State]) -> Iterator[tuple[Move, ...]]:
    """Runs without some last steps of one agent, or without a stretch that brings an agent back to where it was."""
    for agent in sorted({move.agent for move in moves}):
        own = [at for at, move in enumerate(moves) if move.agent == agent]
        sizes = dict.fromkeys([*(len(own) >> shift for shift in range(len(own).bit_length())), 2, 3, 4])
        stretches = [own[-size:] for size in sizes]
        first_visits: dict[int, int] = {}
        for index, at in enumerate([*own, len(moves)]):
            first = first_visits.setdefault(states[at].places[agent], index)
            if first < index:
                stretches.append(own[first:index])
        for stretch in map(set, stretches):
            yield tuple(move for at, move in enumerate(moves) if at not in stretch)
