"""What a search can do to a cluster besides delivering a message. Each move draws its own details."""

from collections.abc import Collection, Iterable, Sequence, Set
from itertools import islice
from random import Random
from typing import Any

from counterpoint.hunter.adapter import Clock, Timer
from counterpoint.hunter.search.delays import Delays
from counterpoint.hunter.simulator.cluster import Node
from counterpoint.hunter.simulator.execution import Execution
from counterpoint.hunter.simulator.network import Link, Message
from counterpoint.hunter.simulator.pack import PackAction
from counterpoint.hunter.simulator.steps import Do, waits_of

_STORAGE_SPEEDS = ((0.1, 2.0), (0.3, 1.5), (0.3, 6.0), (0.8, 12.0))
"""The share of steps whose storage calls stay pending, and the weight of completing one."""
_REQUEST_BURSTS = (1, 1, 1, 2, 3)
"""How many writes a client sends at once."""
_SUBJECT_STEPS = 30


class Moves:
    """The moves of one run. One that is not possible does nothing."""

    def __init__(self, execution: Execution, random: Random) -> None:
        self.execution, self.cluster, self.random = execution, execution.cluster, random
        system, self._network = execution.system, execution.cluster.network
        self.delays = Delays(self.cluster, random)
        self.lead = system.pack.probe and system.pack.actions[system.pack.probe].on
        """The trait of the node that the others follow."""
        self.timers = [(timer, Do.TIMER, {"name": name}) for name, timer in system.description.timers.items()]
        self.timers += [(timer, Do.ADVANCE, args) for timer, args in waits_of(system.description.clock)]
        self._focus = random.choice((0.5, 0.8, 0.8, 0.95))
        """How often a move goes to a node with the trait where it matters most."""
        has_storage = "slow_storage" in system.faults
        self._slow_share, self.completion_weight = random.choice(_STORAGE_SPEEDS) if has_storage else (0.0, 0.0)
        self._subject, self._subject_until = self.cluster.nodes[0], 0
        self._delivered = [dict[str, list[tuple[int, Message]]]() for _ in self.cluster.nodes]
        """By receiver and type, each with the id of its step. Only where they may come again."""
        self._unheard: set[int] = set()
        """The nodes that have heard from no other since they timed out. Another timeout would show little."""
        self.operations: Sequence[str] = ()
        """The rare actions. One on a peer is now and then followed by another at once, mostly on the same peer."""
        self.allow((), 0.0, has_timeouts=False)

    def allow(self, faults: Collection[str], fault_rate: float, *, has_timeouts: bool) -> None:
        self.faults = faults
        self.delays.may_overtake = "reorder" in faults and not self.cluster.description.connections
        self._may_repeat = self.delays.may_overtake and "duplicate" in faults
        self.cut_rate = 0.02 * fault_rate if "crash_mid_step" in faults else 0.0
        self.slow_rate = self._slow_share if "slow_storage" in faults or "fail_storage" in faults else 0.0
        self._timeouts = [(verb, args) for timer, verb, args in self.timers if has_timeouts and not timer.periodic]

    def dwell_on(self, node: Node) -> None:
        """It gets many of the next moves."""
        self._subject, self._subject_until = node, len(self.cluster.steps) + _SUBJECT_STEPS

    def pick(self, trait: str | None) -> Node:
        """Mostly one that has the trait. Often one that is in a storage call, since that is where its threads race."""
        if len(self.cluster.steps) < self._subject_until and self.random.random() < 0.5:
            return self._subject
        if self.slow_rate and self.random.random() < 0.3 and (storing := [n for n in self.cluster.nodes if n.pending]):
            return self.random.choice(storing)
        favoured = self.cluster.having(trait) if trait and self.random.random() < self._focus else None
        nodes = favoured or (self.cluster.view.voting if self.random.random() < 0.7 else self.cluster.nodes)
        return nodes[int(self.random.random() * len(nodes))]

    def cut(self) -> int | None:
        """Now and then, where the next step ends in a crash."""
        return self.random.getrandbits(12) if self.cut_rate and self.random.random() < self.cut_rate else None

    def is_slow(self, node: int) -> bool:
        """Whether the storage calls of its next step stay pending."""
        return bool(self.slow_rate) and (self.random.random() < self.slow_rate or self.delays.holds_calls_of(node))

    def _is_pointless(self, trait: str | None) -> bool:
        """Most moves are left out while no node has the trait where they matter."""
        return bool(trait) and not self.cluster.having(trait) and self.random.random() < 0.85

    def _do(self, verb: str, node: Node, args: dict[str, Any]) -> None:
        if node.is_up:
            self.execution.queue(verb, node, args, self.cut(), self.is_slow(node.number))

    def fire(self, timer: Timer, verb: str, args: dict[str, Any], trait: str | None) -> None:
        if self._is_pointless(trait):
            return
        roll = self.random.random()
        nodes = self.cluster.nodes if timer.together and roll < 0.3 else [self.pick(trait)]
        if not timer.periodic and roll > 0.75:
            nodes = [*nodes, self.pick(trait)]  # Two timeouts at once make the closest races.
        for node in nodes:
            if timer.periodic:
                self._do(verb, node, args)
            elif node.number not in self._unheard or self.random.random() < 0.15:
                self._do(verb, node, args)
                self._unheard.add(node.number)

    def fire_if_leaderless(self, timer: Timer, verb: str, args: dict[str, Any]) -> None:
        """A cluster without a leader does little, so elections start sooner there."""
        if not self.cluster.having(self.lead):
            self.execution.flush()
            if not self._network.links or self.random.random() < 0.2:
                self.fire(timer, verb, args, None)

    def time_out(self, node: Node) -> None:
        if self._timeouts:
            verb, args = self.random.choice(self._timeouts)
            self._do(verb, node, args)

    def tick(self, node: Node) -> None:
        for timer, verb, args in self.timers:
            if timer.periodic:
                self._do(verb, node, args)

    def pause(self, clock: Clock) -> None:
        """A node hears nothing for a long time, so its calls time out and its leases end."""
        seconds = clock.tick * self.random.randint(2, 2 + min(int(clock.timeout / clock.tick), 200))
        self._do(Do.ADVANCE, self.pick(clock.on), {"seconds": round(seconds, 6)})

    def end_storage_call(self, verb: str) -> bool:
        self.execution.flush()
        due = (call for node in self.cluster.nodes if node.pending for call in node.due())
        calls = [call for call in due if (call.name.type, call.node) not in self.delays.held_calls]
        if not calls:
            return False
        call = self.random.choice(calls)
        self.delays.count_own_work(call.node, call.name.type)
        return self.execution.do_with_call(verb, call, self.cut(), self.is_slow(call.node))

    def act(self, name: str, node: Node | None = None) -> None:
        pack = self.execution.system.pack
        action = pack.actions[name]
        if not node and self._is_pointless(action.on or self.lead):
            return
        if not action.is_independent:
            self.execution.flush()
        node = node or self.pick(action.on)
        for _ in range(self.random.choice(_REQUEST_BURSTS) if name == pack.probe and action.is_independent else 1):
            if node.is_up and (args := self._draw(action, node)) is not None:
                self._do(name, node, args)
                if "peer" in args and self.operations and self.random.random() < 0.3:
                    self.dwell_on(self.cluster.nodes[args["peer"]])
                    self.act(self.random.choice(self.operations), node)

    def probe_leaders(self) -> None:
        if self.lead and (probe := self.execution.system.pack.probe):
            for node in self.cluster.having(self.lead):
                self.act(probe, node)

    def errand_with_peer(self, names: Sequence[str]) -> tuple[Node, str] | None:
        """A node, and one of these actions that the leader could take on it now."""
        leader, actions = self.pick(self.lead), self.execution.system.pack.actions
        for name in self.random.sample(names, len(names)):
            if "peer" in (args := actions[name].draw(self.cluster, leader, self.random) or {}):
                return self.cluster.nodes[args["peer"]], name
        return None

    def _draw(self, action: PackAction, node: Node) -> dict[str, Any] | None:
        """An action on a peer is mostly on the subject."""
        args = action.draw(self.cluster, node, self.random)
        for _ in range(4 if args and len(self.cluster.steps) < self._subject_until else 0):
            if args and "peer" in args and self._subject.number not in args.values():
                args = action.draw(self.cluster, node, self.random)
        return args

    def disturb_message(self, verb: str, *, byzantine: bool = False) -> None:
        links, nodes = self._network.links, self.cluster.nodes
        if not (ready := [link for link in links if not byzantine or nodes[link[0]].is_faulty]):
            return
        link = self.random.choice(ready)
        is_any = "reorder" in self.faults or verb != Do.DUPLICATE
        message = self.random.choice(links[link]) if is_any else links[link][0]
        args = {"seed": self.random.getrandbits(16)} if verb == Do.REWRITE else None
        done = self.execution.do_with(verb, message, args)
        if done and verb == Do.REWRITE and self.random.random() < 0.7:
            self.execution.do_with(Do.DROP, message)
        elif done and verb == Do.DUPLICATE and self.delays.may_overtake and self.random.random() < 0.7:
            self.delays.late.append(self._network.take(link, links[link].index(message)))

    def deliver(self, message: Message) -> bool:
        """For one that is off its link. Returns whether its storage calls stay pending."""
        self.execution.queue_delivery(message, is_slow := bool(self.slow_rate) and self.is_slow(message.receiver))
        if message.sender != (receiver := message.receiver):
            self._unheard.discard(receiver)
            if self._may_repeat:
                self._delivered[receiver].setdefault(message.name.type, []).append((self.execution.last_id, message))
        return is_slow

    def deliver_stale(self, node: Node) -> None:
        """Messages that have been overtaken, or else a copy of one that it has had. Each type is as likely."""
        self.execution.flush()
        if not node.is_up or not self.delays.may_overtake:
            return
        for message in self.delays.overtaken(node.number) or self._copy_for(node):
            self.deliver(message)

    def _copy_for(self, node: Node) -> list[Message]:
        if not (self._may_repeat and (types := [each for each in self._delivered[node.number].values() if each])):
            return []
        earlier = self.random.choice(types)
        id, message = earlier.pop(-1 if self.random.random() < 0.5 else self.random.randrange(len(earlier)))
        return [message] if self.execution.duplicate_in_hindsight(id, message) else []

    def let_pass(self, holds: Set[tuple[str, int]]) -> bool:
        """The oldest message or storage call that waits for one of these holds."""
        self.execution.flush()
        if message := self.delays.take_held(holds):
            self.deliver(message)
            return True
        due = (call for node in self.cluster.nodes for call in node.due() if (call.name.type, call.node) in holds)
        return any(self.execution.do_with_call(Do.COMPLETE, call, slow=True) for call in islice(due, 1))

    def drop(self, messages: Iterable[Message]) -> None:
        for message in list(messages):
            self.execution.do_with(Do.DROP, message)

    def _sides(self) -> tuple[list[int], list[int]]:
        """Mostly one node against the rest. Now and then some are on neither side, and bridge the two."""
        numbers, roll = [node.number for node in self.cluster.nodes], self.random.random()
        self.random.shuffle(numbers)
        if self.lead and self.random.random() < 0.25:
            numbers.sort(key=self.pick(self.lead).number.__ne__)
        size = 1 if roll < 0.6 else self.random.randint(1, max(len(numbers) - 1, 1))
        bridges = 1 if self.random.random() < 0.2 and len(numbers) - size > 1 else 0
        one, other = sorted(numbers[:size]), sorted(numbers[size + bridges :])
        return (one, other) if self.random.random() < 0.5 else (other, one)

    def hold_links(self) -> None:
        one, other = self._sides()
        self.delays.held_links = {(a, b) for a in one for b in other}
        if self.random.random() < 0.6:
            self.delays.held_links |= {(b, a) for a in one for b in other}
        self._miss_leader(max(one, other, key=len))
        if self.random.random() < 0.3:
            self.delays.hold_own_work(self.cluster.nodes[(min(one, other, key=len) or [0])[0]])

    def partition(self, *, one_way: bool) -> None:
        one, other = self._sides()
        self.execution.do(Do.PARTITION, args={"peers": one, "other_peers": other, "one_way": one_way})
        self._miss_leader(max(one, other, key=len))

    def _miss_leader(self, side: list[int]) -> None:
        """Nodes that are cut off from their leader will time out."""
        has_leader = any(node.number in side for node in self.cluster.having(self.lead))
        if side and not has_leader and self.random.random() < 0.5:
            self.time_out(self.cluster.nodes[self.random.choice(side)])

    def hold_type(self) -> None:
        """That of a pending storage call, or of a message on its way, at its receiver or everywhere."""
        self.execution.flush()
        if (calls := [call for node in self.cluster.nodes for call in node.pending]) and self.random.random() < 0.5:
            call = self.random.choice(list({each.name.type: each for each in calls}.values()))
            self.delays.hold({(call.name.type, call.node)})
        elif by_type := {each.name.type: each for each in self._network.messages()}:
            message = self.random.choice(list(by_type.values()))
            receivers = range(len(self.cluster.nodes)) if self.random.random() < 0.3 else [message.receiver]
            self.delays.hold({(message.name.type, each) for each in receivers})

    def crash(self) -> None:
        node = self.pick(None)
        if self.execution.do(Do.CRASH, node) and self.random.random() < 0.5:
            self.restart(node)

    def bounce(self, node: Node) -> bool:
        """Crash it, and restart it at once."""
        may_return = "crash" in self.faults and "restart" in self.execution.system.faults
        if is_down := may_return and self.execution.do(Do.CRASH, node):
            self.restart(node)
        return is_down

    def is_calm(self, but: Set[Link] = frozenset()) -> bool:
        """Nothing but these links is cut or held."""
        return not self.delays.holds_types and self.delays.held_links <= but and self._network.severed <= but

    def restart(self, node: Node) -> None:
        lose = self.random.randint(0, len(node.unsynced)) if "lose_unsynced" in self.faults else 0
        self.execution.do(Do.RESTART, node, {"lose": lose})

    def forget(self) -> None:
        if faulty := [node for node in self.cluster.nodes if node.is_faulty]:
            self.execution.do(Do.FORGET, self.random.choice(faulty))

    def recover(self) -> None:
        roll = self.random.random()
        if (down := self._down()) and roll < 0.8:
            self.restart(self.random.choice(down))
        if self._network.severed and roll > 0.4:
            self.execution.do(Do.RECONNECT)
        elif roll > 0.85:
            self.delays.release()
        elif roll > 0.35:
            self.delays.end_a_hold()

    def mend(self) -> None:
        self.delays.release()
        self.execution.do(Do.RECONNECT)
        for node in self._down():
            self.restart(node)

    def lose_minority(self) -> None:
        """Stop some nodes for good, as many as may be. Mostly those that others lean on, or that are down already."""
        for _ in range(self.execution.system.pack.tolerated(self.cluster.config.nodes)):
            down, roll = self._down(), self.random.random()
            self.execution.do(Do.DIE, down[0] if down and roll < 0.3 else self.pick(self.lead if roll < 0.7 else None))

    def _down(self) -> list[Node]:
        return [node for node in self.cluster.nodes if not (node.is_up or node.is_gone)]
