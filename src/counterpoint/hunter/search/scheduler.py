"""Free search: choose each step at random, under a mix of faults that is itself drawn for each run.

The numbers here, in `rates`, `moves` and `episodes` are heuristics. Judge a change to them with `make bench-recall`.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import accumulate
from math import inf
from operator import mul
from random import Random

from counterpoint.hunter.search.episodes import Absence, Episodes, Flurry, Regrowth, Revival, Straggler
from counterpoint.hunter.search.moves import Moves
from counterpoint.hunter.search.rates import draw_rates
from counterpoint.hunter.simulator.cluster import Node
from counterpoint.hunter.simulator.execution import Execution
from counterpoint.hunter.simulator.faults import BYZANTINE_FAULTS
from counterpoint.hunter.simulator.network import Link
from counterpoint.hunter.simulator.steps import Do

_Move = tuple[float, Callable[[], object]]
"""With its weight."""

_FREQUENT_FAULTS = {*BYZANTINE_FAULTS, "reorder", "slow_storage"}
_BURST_MAX, _QUEUED_MAX, _PAUSE_STEPS = 6, 12, 16
_EMPHASES = (0.2, 1.0, 1.0, 1.0, 4.0)
"""Each move's weight is multiplied by one of these, anew for each spell of a run."""
_SPELL_STEPS = (30, 60, 120)
_STRAGGLING_SHARE = 0.6
"""The share of runs in which a rare message may straggle."""
VOTERS_MIN = 3
"""With fewer a cluster can spare none, and shows less."""
_PATIENCES = (30, 50, 100)
"""After so many steps without a commit, a cluster with a leader is revived."""
_REVIVALS_MAX = 2
"""If so many in a row bring no commit, the run ends."""
_REGROWTHS_MAX = 3


class Scheduler:
    """Chooses the steps of one run.

    Most steps are deliveries, since a cluster that makes no progress shows few bugs. The run has some of the target's
    faults and rare actions, and goes through spells in each of which other moves are frequent. During an episode,
    few other moves are drawn.

    For a run that goes on from a start, `subject` is the node in a rare situation. It gets many of the first moves,
    and what is `waiting` there mostly goes on waiting.
    """

    def __init__(self, execution: Execution, random: Random, subject: int | None = None, waiting: str = "") -> None:
        self.execution, self.cluster, self.random = execution, execution.cluster, random
        system, self._network = execution.system, execution.cluster.network
        self.moves = Moves(execution, random)
        self.delays = self.moves.delays
        rare = sorted(
            {*system.faults, *(name for name in system.description.actions if system.pack.actions[name].is_rare)}
        )
        share = random.choice((0.25, 0.5, 0.8))
        frequent = _FREQUENT_FAULTS | {name for name, action in system.pack.actions.items() if action.leaves_behind}
        self._drawn = {name for name in rare if random.random() < (0.75 if name in frequent else share)}
        """The faults and rare actions of this run."""
        self._loss_at: float = inf
        self._leaves_at: float = inf
        """With so many commits the leader is cut off, before the others hear of the last."""
        can_spare = len(self.cluster.view.voting) >= VOTERS_MIN
        self._rates = draw_rates(random, has_leader=bool(self.moves.lead), can_spare=can_spare)
        self.delays.scale = self._rates.delays
        self._growth = [name for name in system.pack.growth if name in system.description.actions]
        self._regrowths = _REGROWTHS_MAX * bool(self._growth)
        self._own_work = 0
        """How many messages the nodes have got from themselves."""
        self.is_stuck = False
        """The run has ended early, since it looks like a stall. Later moves might have hidden that."""
        self._episodes = Episodes()
        self._commits, self._commit_at, self._revivals = self.cluster.coverage["commits"], len(self.cluster.steps), 0
        self._type_counts = Counter[str]()
        self._rare_types = frozenset(system.pack.rare_messages)
        self._singled_out = 0
        """The serial of the last such message that has had its turn."""
        self.allow_drawn()
        if self._patience < inf and not self.cluster.steps and random.random() < 0.8:
            self._episodes.begin(Revival(self.moves, ()))
        if subject is not None:
            self.moves.dwell_on(node := self.cluster.nodes[subject])
            if waiting and random.random() < 0.7:
                self._straggle(node, [waiting])
            elif self._ambush_rate and random.random() < 0.5:
                self._ambush(node)

    def allow_drawn(self) -> None:
        self.allow(self._drawn, common=("timeouts", "requests", "holds"))

    def allow(self, rare: Collection[str], *, common: Collection[str]) -> None:
        """Set what may happen besides deliveries and periodic timers: faults and rare actions by name, and of the
        `common` moves "timeouts", "requests" and "holds"."""
        system, moves, faults = self.execution.system, self.moves, self.execution.system.faults.intersection(rare)
        self.delays.release()
        moves.allow(faults, self._rates.faults, has_timeouts="timeouts" in common)
        self._reorders = "reorder" in faults
        self._bounces = self._rates.bounces * ("crash" in faults and "restart" in system.faults)
        actions = {name: system.pack.actions[name] for name in system.description.actions}
        self._actions = [k for k, each in actions.items() if k in rare or (not each.is_rare and "requests" in common)]
        self._errands = self._actions + [k for k in self._actions if k == system.pack.probe] * (len(self._actions) // 3)
        moves.operations = [name for name in self._actions if actions[name].is_rare] * ("holds" in common)
        menu = [*self._moves_in_time(has_timeouts="timeouts" in common), *self._faults(faults)]
        for name in self._actions:
            rate = 1.0 if actions[name].is_rare else self._rates.routine
            menu.append((actions[name].weight * rate, partial(moves.act, name)))
        if moves.slow_rate or ("holds" in common and any(node.pending for node in self.cluster.nodes)):
            menu.append((moves.completion_weight, partial(moves.end_storage_call, Do.COMPLETE)))
        has_holds = "holds" in common and bool(system.pack.messages)
        self._straggles = has_holds and self.random.random() < _STRAGGLING_SHARE
        can_revive = has_holds and moves.lead and "commits" in self.cluster.view.counts
        self._patience = self.random.choice(_PATIENCES) * system.slowness if can_revive else inf
        self._episodes.open.clear()
        self._commit_at = self._time()
        self._stale_rate = self._rates.stale * has_holds
        self._requests = [name for name in self._actions if not actions[name].is_rare]
        self._request_rate = self._rates.requests * has_holds
        self._ambush_rate = self._rates.ambushes * has_holds
        if has_holds:
            menu += [(0.4, moves.hold_links), (0.4, moves.hold_type)]
            menu.append((self._rates.episodes, self._draw_episode))
        if has_holds or faults:
            menu.append((1.0, moves.recover))
        self._weights, self._menu = [weight for weight, _ in menu], [move for _, move in menu]
        self._bounds, self._spell_end = list(accumulate(self._weights)), 0

    def _moves_in_time(self, *, has_timeouts: bool) -> Iterator[_Move]:
        moves, clock = self.moves, self.cluster.description.clock
        for timer, verb, args in moves.timers:
            if timer.periodic or has_timeouts:
                weight = 3.0 * self._rates.routine if timer.periodic else 1.2 * self._rates.faults
                yield weight, partial(moves.fire, timer, verb, args, timer.on)
            if moves.lead and not timer.periodic and has_timeouts:
                yield 4.0, partial(moves.fire_if_leaderless, timer, verb, args)
        if clock and has_timeouts:
            yield 0.4 * self._rates.faults, partial(moves.pause, clock)

    def _faults(self, names: Collection[str]) -> list[_Move]:
        moves = self.moves
        menu: dict[str, _Move] = {
            "drop": (0.6, partial(moves.disturb_message, Do.DROP)),
            "duplicate": (0.6, partial(moves.disturb_message, Do.DUPLICATE)),
            "withhold": (1.0, partial(moves.disturb_message, Do.DROP, byzantine=True)),
            "replay": (1.0, partial(moves.disturb_message, Do.DUPLICATE, byzantine=True)),
            "rewrite": (2.0, partial(moves.disturb_message, Do.REWRITE, byzantine=True)),
            "partition": (0.3, partial(moves.partition, one_way=False)),
            "partition_one_way": (0.3, partial(moves.partition, one_way=True)),
            "crash": (0.5, moves.crash),
            "forget": (0.2, moves.forget),
            "fail_storage": (0.5, partial(moves.end_storage_call, Do.FAIL)),
        }
        return [(weight * self._rates.faults, move) for name, (weight, move) in menu.items() if name in names]

    def _begin_spell(self) -> None:
        random = self.random
        self._spell_end = len(self.cluster.steps) + random.choice(_SPELL_STEPS)
        self._delivery_rate = random.choice((0.4, 0.6, 0.8))
        emphases = random.choices(_EMPHASES, k=len(self._weights))
        self._bounds = list(accumulate(map(mul, self._weights, emphases)))

    def run(self, steps: int) -> None:
        """Take about so many steps, and then let every message go on."""
        for _ in self.pauses(steps):
            pass

    def pauses(self, steps: int) -> Iterator[None]:
        """Like `run`, with a pause after each of the view's events and every so often."""
        cluster, execution, random = self.cluster, self.execution, self.random.random
        end, links, events = self._time() + steps, self._network.links, cluster.view.events
        pause_at, episodes = len(cluster.steps) + _PAUSE_STEPS, self._episodes.open
        paused_at = self._time()
        events.clear()
        for _ in range(8 * steps):  # A draw may be impossible.
            if cluster.is_over or len(cluster.steps) - self._own_work >= end or self.is_stuck:
                break
            if len(cluster.steps) >= self._spell_end:
                self._begin_spell()
            if len(cluster.steps) >= self._loss_at:
                self._loss_at = inf
                self.moves.lose_minority()
            if self._has_leaver():
                self._leaves_at = inf
                self._begin_absence(self.moves.pick(self.moves.lead))
            if episodes and random() < self._rates.calm:
                self._go_on()
            # A backlog would grow without end if timers and clients kept their share.
            elif not (random() < self._delivery_rate + len(links) / 60 and self._deliver()) and self._menu:
                self._menu[bisect(self._bounds, random() * self._bounds[-1])]()
            if len(execution.queued) >= _QUEUED_MAX:
                execution.flush()
            if events or (len(cluster.steps) >= pause_at and not execution.queued):
                execution.flush()
                yield
                if events:
                    self._react(events)
                self._watch_progress()
                if self._has_shrunk():
                    end -= (self._time() - paused_at) * (1 if self._regrowths else 2)  # Its time runs faster.
                paused_at, pause_at = self._time(), len(cluster.steps) + _PAUSE_STEPS
        execution.flush()
        self.delays.release()

    def _react(self, events: list[Node]) -> None:
        """Make moves at nodes whose situation has just changed, before others hear of it."""
        random = self.random
        if random.random() < self._stale_rate:
            self.moves.deliver_stale(random.choice(events))
        if self._requests and random.random() < self._request_rate:
            self.moves.act(random.choice(self._requests), random.choice(events))
        if random.random() < self._ambush_rate / (2 if self._episodes.open else 1):
            self._ambush(random.choice(events))
        events.clear()

    def _time(self) -> int:
        """In steps, less those that only defer a node's own work. So a run with much of that gets as far as others."""
        return len(self.cluster.steps) - self._own_work

    def _watch_progress(self) -> None:
        taken, commits = self._time(), self.cluster.coverage["commits"]
        if commits > self._commits:
            self._commits, self._commit_at, self._revivals = commits, taken, 0
        elif taken - self._commit_at > self._patience * (2 if self._episodes.open else 1):
            self._commit_at, self._revivals = taken, self._revivals + 1
            self.is_stuck |= self._revivals > _REVIVALS_MAX
            self._episodes.begin(Revival(self.moves, ()))

    def lose_minority_after(self, steps: int) -> None:
        self._loss_at = len(self.cluster.steps) + steps

    def disturb(self) -> None:
        """Try one move that is not a delivery."""
        if self._menu:
            self._menu[bisect(self._bounds, self.random.random() * self._bounds[-1])]()
            self.execution.flush()

    def _draw_episode(self) -> None:
        if not self._episodes.open and self.cluster.having(self.moves.lead):
            if self.random.random() < 0.7:
                self.moves.mend()
            if self._regrowths and self._has_shrunk() and self.random.random() < 0.6:
                self._regrow()
            elif self.random.random() < 0.22:
                self._episodes.begin(Flurry(self.moves, self._actions))
            elif self.delays.own_types and self.random.random() < 0.4:
                self._slow_down(self.moves.pick(self.moves.lead if self.random.random() < 0.45 else None))
            elif (roll := self.random.random()) < 0.15 and (probe := self.execution.system.pack.probe):
                self._leaves_at = self.cluster.coverage["commits"] + 1
                self.moves.act(probe)
            elif roll > 0.7 and (errand := self.moves.errand_with_peer(self.moves.operations)):
                self._episodes.begin(Absence(self.moves, self._errands, *errand))
            else:
                self._begin_absence(self.moves.pick(self.moves.lead if roll < 0.35 else None))

    def _regrow(self) -> None:
        self._regrowths -= 1
        if self.random.random() < 0.5 and (errand := self.moves.errand_with_peer(self._growth)):
            self._episodes.begin(Absence(self.moves, self._errands, *errand, strands=self.random.random() < 0.5))
        else:
            self._episodes.begin(Regrowth(self.moves, self._growth))

    def _has_shrunk(self) -> bool:
        return len(self.cluster.view.voting) < min(VOTERS_MIN, len(self.cluster.nodes))

    def _has_leaver(self) -> bool:
        return self._leaves_at < inf and self.cluster.coverage["commits"] >= self._leaves_at

    def _begin_absence(self, node: Node) -> None:
        self._episodes.begin(Absence(self.moves, self._errands, node))

    def _straggle(self, node: Node, types: list[str]) -> None:
        self._episodes.begin(Straggler(self.moves, self._errands, node, types))

    def _slow_down(self, node: Node) -> None:
        """Or another, if that one does all its work at once."""
        if self.delays.busy and node.number not in self.delays.busy:
            node = self.cluster.nodes[self.random.choice(sorted(self.delays.busy))]
        self._straggle(node, self.delays.some_own_types(node))

    def _go_on(self) -> None:
        """The next stage mostly waits until messages and storage are at rest."""
        rest = self._rates.rest * self._episodes.open[-1].rest
        is_busy = self.random.random() < rest and (self._deliver() or self._complete())
        if not is_busy:
            self.is_stuck |= self._episodes.go_on()

    def _complete(self) -> bool:
        return bool(self.moves.slow_rate) and self.moves.end_storage_call(Do.COMPLETE)

    def _ambush(self, node: Node) -> None:
        roll = self.random.random()
        if roll < 0.25 and self.delays.own_types:
            self._slow_down(node)
        elif roll < 0.7:
            self._begin_absence(node)
        elif roll < 0.9 and self._actions:
            self.moves.act(self.random.choice(self._actions), node)
        else:
            self.moves.time_out(self.moves.pick(None))

    def _deliver(self) -> bool:
        links, random, moves = self._network.links, self.random.random, self.moves
        if not (ready := self.delays.open_links()):
            if not self.execution.queued:
                return False
            self.execution.flush()
            return bool(self.cluster.view.events) or self._has_leaver() or self._deliver()
        if (cut := moves.cut()) is not None:
            return self.execution.do_with(Do.DELIVER, links[self.random.choice(ready)][0], cut=cut)
        if (self._bounces or self._straggles or self._stale_rate) and self._single_out(ready):
            return True
        take = self._network.take
        for _ in range(1 + int(random() * _BURST_MAX)):
            at = int(random() * len(ready))
            link = ready[at]
            message = take(link, int(random() * len(links[link])) if self._reorders and random() < 0.3 else 0)
            if not self.delays.keeps(message):
                is_slow = moves.deliver(message)
                if link[0] == link[1]:
                    self._own_work += 1
                    self.delays.count_own_work(link[0], message.name.type)
                if is_slow:
                    break
            if link not in links or self.delays.holds_types or links[link][0].name.type in self._rare_types:
                del ready[at]
                if not ready:
                    break
        return True

    def _single_out(self, ready: list[Link]) -> bool:
        """Mostly for a rare type: restart its receiver to show what that did not store, let old messages come first, or
        let it straggle."""
        links, random = self._network.links, self.random.random
        heads = [links[link][0] for link in ready]
        if rare := [each for each in heads if each.name.type in self._rare_types and each.serial > self._singled_out]:
            message, self._singled_out, is_rare = rare[0], rare[0].serial, True
        else:
            message = heads[int(random() * len(heads))]
            count = self._type_counts[message.name.type] = self._type_counts[message.name.type] + 1
            if random() * (2 + count) > 1:
                return False
            is_rare = random() * self._type_counts.total() > 8 * count
        node = self.cluster.nodes[message.receiver]
        if random() < (min(self._bounces, 0.25) if rare else self._bounces):
            if self.execution.do_with(Do.DELIVER, message) and self.execution.do(Do.CRASH, node):
                self.moves.restart(node)
        elif is_rare and random() < self._stale_rate:
            self.moves.deliver_stale(node)
        elif is_rare and self._straggles and self._commits and random() < (0.7 if rare else self._rates.stragglers):
            self._straggle(node, [message.name.type])
        else:
            return False
        return True
