"""End all faults, and then check that the cluster makes progress.

This is the most favourable partial synchrony. Every message arrives, in the order sent. Timeouts fire only when nothing
else moves or after ever longer waits, in turn at one node and at all, and never at a node that hears from its leader.
Clocks all run at one rate, a tick in each round, and storage is fast. Only a node that has stopped for good stays down.
Only the run's configuration decides whose turn is first, so a single `heal` step replays it.

In such lock step a race can go the same way for ever, as on no real network. `jitters` tells that from a stall.
"""

from random import Random

from counterpoint.hunter.simulator.cluster import Node
from counterpoint.hunter.simulator.execution import Execution
from counterpoint.hunter.simulator.network import Link, Message
from counterpoint.hunter.simulator.oracle import Progress
from counterpoint.hunter.simulator.probes import Probes
from counterpoint.hunter.simulator.steps import Do

_ROUNDS_PER_NODE = 16
_WAVES_PER_ROUND = 6
_DELIVERIES_PER_ROUND_MAX = 300
_COMPLETIONS_PER_ROUND_MAX = 300


def heal(execution: Execution, *, patience: int = 1, jitters: bool = False) -> None:
    """Reports `progress` unless the cluster serves all its probes. `patience` scales the wait. If it `jitters`, the
    links take turns in any order once the usual wait is over."""
    cluster, probe = execution.cluster, execution.system.pack.probe
    execution.do(Do.RECONNECT)
    _mend_nodes(execution)
    if probe is None or not cluster.view.can_progress():
        return
    healing = _Healing(execution, probe)
    clock, timers = cluster.description.clock, cluster.description.timers
    rounds = _ROUNDS_PER_NODE * cluster.config.nodes if timers or not clock else 0
    rounds = max(rounds, clock.recovery_ticks if clock else 0) * patience
    for number in range(rounds):
        healing.jitters = jitters and number * patience >= rounds
        healing.play_round(number)
        if cluster.is_over or not healing.probes.lack():
            return
    is_owed = Progress.name in execution.system.invariants and cluster.view.can_progress()
    if is_owed and (lack := healing.probes.lack()):
        wait = f"{rounds * clock.tick:g} seconds" if clock else f"{rounds} rounds"
        gone = ", ".join(str(node) for node in cluster.nodes if node.is_gone)
        healed = f"all faults had healed{gone and f' but the loss of {gone}'}"
        Progress(cluster).report(f"{lack.problem}, in {wait} after {healed}", how=lack.how)


def _mend_nodes(execution: Execution) -> None:
    """Complete the pending storage calls, and restart the nodes that are down. A node may halt at any time."""
    for node in execution.cluster.nodes:
        for _ in range(_COMPLETIONS_PER_ROUND_MAX):
            if not (node.pending and execution.do_with_call(Do.COMPLETE, node.pending[0])):
                break
        if not node.is_up:
            execution.do(Do.RESTART, node)


class _Healing:
    def __init__(self, execution: Execution, probe: str) -> None:
        self._execution, self._cluster, self._random = execution, execution.cluster, Random(0)
        self.probes = Probes(execution, probe, self._random)
        self.jitters = False
        self._timeouts = self._last_timeout = 0
        self._heard: set[Link] = set()
        """The links that have delivered since the last timeouts."""
        self._rewrites: set[int] = set()
        """The ids of those steps. On a link that keeps its order, a variant waits for a later wave."""
        self._was_behind = self._has_backlog = False
        """With a backlog, timers fire only in every fourth round."""

    def play_round(self, number: int) -> None:
        cluster, activity = self._cluster, self._execution.effects.activity
        _mend_nodes(self._execution)
        if self._has_backlog and number % 4:
            self._deliver()
            return
        self._fire(cluster.having(None), periodic=True)
        if clock := cluster.description.clock:
            for node in cluster.having(None):
                self._execution.queue(Do.ADVANCE, node, {"seconds": clock.tick})
        self._deliver()
        is_quiet = self._execution.effects.activity == activity
        if number.bit_count() <= 1 or number == self._last_timeout + 1 or self._was_behind:
            self._ask()
        self._was_behind = bool(cluster.view.behind_leader())
        wait = 2 + self._timeouts // len(cluster.nodes)
        is_overdue = number - self._last_timeout >= (wait if is_quiet else 4 * wait)
        if is_overdue and self.probes.lack() and (running := cluster.having(None)):
            turn, self._timeouts, self._last_timeout = self._timeouts + cluster.config.seed, self._timeouts + 1, number
            due = running if turn % 2 else [running[turn // 2 % len(running)]]
            self._fire([node for node in due if not self._hears_leader(node)], periodic=False)
            self._heard.clear()
            self._deliver()

    def _ask(self) -> None:
        """Go on to the next probes as long as the last ones are served at once."""
        tried = set[str]()
        while (lack := self.probes.lack()) and lack.how not in tried and not self._cluster.is_over:
            tried.add(lack.how)
            self.probes.ask()
            self._deliver()

    def _hears_leader(self, node: Node) -> bool:
        leader = self._cluster.view.leader_of(node)
        return leader is not None and (leader.number, node.number) in self._heard

    def _fire(self, nodes: list[Node], *, periodic: bool) -> None:
        for name, timer in self._execution.system.description.timers.items():
            if timer.periodic == periodic:
                favoured = self._cluster.having(timer.on) if periodic and self._timeouts < 2 else nodes
                for node in favoured:
                    self._execution.queue(Do.TIMER, node, {"name": name})

    def _deliver(self) -> None:
        cluster, nodes, network = self._cluster, self._cluster.nodes, self._cluster.network
        self._execution.flush()
        steps_max = len(cluster.steps) + _DELIVERIES_PER_ROUND_MAX
        for _ in range(_WAVES_PER_ROUND):
            links = [link for link in network.links if nodes[link[1]].is_up]
            self._has_backlog = len(cluster.steps) >= steps_max
            if not links or cluster.is_over or self._has_backlog:
                return
            self._heard.update(links)
            wave = sorted(each for link in links for each in network.links[link])
            if self.jitters:
                turns = {link: self._random.random() for link in links}
                wave.sort(key=lambda each: turns[each.sender, each.receiver])
            if cluster.config.conduct == "honest" and len(wave) <= _DELIVERIES_PER_ROUND_MAX:
                for link in links:
                    network.take_all(link)
                for message in wave:
                    self._execution.queue_delivery(message)
                self._execution.flush()
            else:
                for message in wave[:_DELIVERIES_PER_ROUND_MAX]:
                    self._deliver_one(message)

    def _deliver_one(self, message: Message) -> None:
        execution, conduct = self._execution, self._cluster.config.conduct
        if self._cluster.nodes[message.sender].is_faulty and message.name.origin not in self._rewrites:
            if conduct == "replay":
                execution.do_with(Do.DUPLICATE, message)
            elif conduct in ("withhold", "starve"):
                if conduct == "withhold" or message.receiver in self._cluster.config.starved:
                    execution.do_with(Do.DROP, message)
            elif conduct == "rewrite" and execution.do_with(
                Do.REWRITE, message, {"seed": self._random.getrandbits(16)}
            ):
                self._rewrites.add(origin := execution.last_id)
                execution.do_with(Do.DROP, message)
                for variant in sorted(each for each in self._cluster.network.messages() if each.name.origin == origin):
                    execution.do_with(Do.DELIVER, variant)
        execution.do_with(Do.DELIVER, message)
