"""How often a run makes each kind of move. Each run draws its own rates.

A bug that needs four things in a row is met by episodes that nothing disturbs, and a race by many moves close together.
Rates that were drawn one by one would seldom all suit either, so a run is either orderly or wild.
"""

from random import Random
from typing import NamedTuple

_ORDERLY_SHARE = 0.6


class Rates(NamedTuple):
    faults: float
    """Scales the weights of faults and timeouts."""
    routine: float
    """Scales those of common requests and periodic timers, since each costs many deliveries."""
    episodes: float
    """The weight of beginning one."""
    calm: float
    """How seldom other moves disturb an episode."""
    rest: float
    """How seldom its next stage begins while messages are under way."""
    ambushes: float
    """The share of the view's events that get a move at once, before anyone has heard of them."""
    requests: float
    """The share of those events at which that node gets a request."""
    stale: float
    """The share of events, and of rare messages, at which that node first gets old messages."""
    delays: float
    """Scales the share of messages that are overtaken. To an episode they are as good as lost."""
    stragglers: float
    """The share of the first few messages of each common type that may straggle. They mostly end an episode."""
    bounces: float
    """The share of the first few messages of each type whose receiver restarts at once."""


_CHOICES = {  # For an orderly run, and for a wild one.
    "faults": ((0.2,), (0.2, 0.6, 1.2)),
    "routine": ((0.15, 0.4), (0.15, 0.4, 1.0)),
    "episodes": ((30.0,), (0.0, 1.0, 3.0, 8.0)),
    "calm": ((0.99, 1.0), (0.85, 0.95)),
    "rest": ((0.95, 0.99, 0.99), (0.85, 0.97)),
    "ambushes": ((0.0, 0.05, 0.15), (0.0, 0.1, 0.2, 0.4)),
    "requests": ((0.0, 0.0, 0.3), (0.0, 0.3, 0.8)),
    "stale": ((0.0, 0.1, 0.4), (0.0, 0.2, 0.5)),
    "delays": ((0.0, 0.0, 0.2, 1.0), (1.0,)),
    "stragglers": ((0.0, 0.0, 0.7), (0.7,)),
    "bounces": ((0.0, 0.0, 0.0, 0.2), (0.0, 0.7)),
}


def draw_rates(random: Random, *, has_leader: bool, can_spare: bool) -> Rates:
    """Episodes need a leader, and a node that the others can spare. Without a leader, routine drives the protocol."""
    is_wild = not (has_leader and can_spare and random.random() < _ORDERLY_SHARE)
    rates = Rates(**{name: random.choice(each[is_wild]) for name, each in _CHOICES.items()})
    return rates if has_leader else rates._replace(routine=1.0)
