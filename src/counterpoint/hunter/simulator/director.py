"""Steer a run through the phases of a scenario."""

from random import Random
from typing import Any

from counterpoint.hunter.scenarios import Condition, Messages, Move, Phase, Scenario
from counterpoint.hunter.simulator.parts import Message, Node
from counterpoint.hunter.simulator.rig import Rig
from counterpoint.hunter.simulator.scheduler import Scheduler
from counterpoint.hunter.simulator.steps import Config, MessageName


def draw_config(rig: Rig, scenario: Scenario, random: Random) -> Config:
    wanted = scenario.config
    sizes = [size for size in wanted.nodes if size in rig.description.nodes]
    config = rig.draw_config(random, nodes=random.choice(sizes) if sizes else None, faulty=wanted.faulty)
    twins = config.twins if wanted.twins is None else wanted.twins and bool(config.faulty)
    if wanted.conduct and config.faulty:
        config = config._replace(conduct=wanted.conduct)
    return config._replace(
        knobs=config.knobs | wanted.knobs | {k: v for k, v in rig.pinned.items() if k != "nodes"}, twins=twins
    )


class Director:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._execution = scheduler, scheduler.execution
        self._cluster, self._random = scheduler.cluster, scheduler.random
        self._names: dict[str, Node] = {}
        self._treated: set[tuple[int, int, MessageName]] = set()
        """The messages that were duplicated or rewritten, or came of that. Once is enough."""

    def play(self, scenario: Scenario) -> int:
        """Return how many phases were completed."""
        for number, phase in enumerate(scenario.phases):
            if not all(self._move(move) for move in phase.actions for _ in range(move.times)) or not self._run(phase):
                return number
        return len(scenario.phases)

    def _select(self, selector: str) -> list[Node]:
        nodes = self._cluster.nodes
        for word in selector.split():
            nodes = [node for node in nodes if self._fits(node, word.removeprefix("!")) != word.startswith("!")]
        return nodes

    def _fits(self, node: Node, word: str) -> bool:
        if word in self._names:
            return self._names[word] is node
        if trait := self._cluster.view.traits.get(word):
            return node.is_up and trait(self._cluster.view, node)
        plain = {"any": True, "up": node.is_up, "down": not node.is_up, "faulty": node.is_faulty}
        return plain.get(word, word == f"n{node.number}")

    def _move(self, move: Move) -> bool:
        """Whether some node fitted."""
        nodes = self._select(move.node)
        if move.do not in ("pick", "isolate", "partition", "reconnect"):
            nodes = [node for node in nodes if node.is_up != (move.do == "restart")]
        if not nodes:
            return move.every
        nodes = nodes if move.every else [self._random.choice(nodes)]
        if move.name:
            self._names[move.name] = nodes[0]
        if move.do in ("isolate", "partition"):
            others = [each.number for each in self._select(move.peer or "any") if each not in nodes]
            args = {"peers": [node.number for node in nodes], "other_peers": others, "one_way": move.one_way}
            self._execution.do("partition", args=args)
        elif move.do == "reconnect":
            self._execution.do("reconnect")
        elif move.do != "pick":
            for node in nodes:
                self._move_at(move, node)
        return True

    def _move_at(self, move: Move, node: Node) -> None:
        execution, rig = self._execution, self._execution.rig
        cut = self._random.getrandbits(12) if move.mid_step else None
        if move.do in ("timeout", "tick"):
            for name, timer in rig.description.timers.items():
                if timer.periodic == (move.do == "tick"):
                    execution.do("timer", node, {"name": name}, cut)
        elif move.do == "restart":
            execution.do("restart", node, {"lose": self._random.randint(0, len(node.unsynced))})
        elif move.do not in rig.pack.actions:
            execution.do(move.do, node)
        elif (args := self._arguments(move, node)) is not None:
            execution.do(move.do, node, args, cut)

    def _arguments(self, move: Move, node: Node) -> dict[str, Any] | None:
        drawn = self._execution.rig.pack.actions[move.do].draw(self._cluster, node, self._random)
        if drawn is None:
            return None
        given = {name: value for name, value in move.args.items() if type(value) is type(drawn.get(name))}
        if move.peer is None:
            return drawn | given
        peers = self._select(move.peer)
        return drawn | given | {"peer": self._random.choice(peers).number} if peers else None

    def _run(self, phase: Phase) -> bool:
        cluster = self._cluster
        self._scheduler.allow(phase.allow, ambient=phase.allow)
        steps = phase.steps_max if phase.steps_max is not None else 200 if phase.until else self._random.randint(0, 30)
        steps_max = len(cluster.steps) + steps
        for _ in range(4 * steps):
            if phase.until and self._holds(phase.until):
                return True
            if cluster.is_over or len(cluster.steps) >= steps_max:
                break
            if not (self._random.random() < 0.85 and self._pass_one(phase)):
                self._scheduler.disturb()
        return phase.until is None or self._holds(phase.until)

    def _holds(self, condition: Condition) -> bool:
        if condition.message:
            fits = self._matcher(condition.message)
            messages = (each for queue in self._cluster.links.values() for each in queue)
            nodes = [self._cluster.nodes[each.receiver] for each in messages if fits.match(each)]
        else:
            nodes = self._select(condition.node or "any")
        if nodes and condition.name:
            self._names[condition.name] = self._random.choice(nodes)
        return bool(nodes)

    def _matcher(self, messages: Messages) -> "_Matcher":
        senders, receivers = (
            {node.number for node in self._select(each)} for each in (messages.sender, messages.receiver)
        )
        return _Matcher(senders, receivers, messages.types)

    def _pass_one(self, phase: Phase) -> bool:
        """Deliver one message, or do to it what a filter says."""
        execution, nodes = self._execution, self._cluster.nodes
        filters = [(self._matcher(each), each.do) for each in phase.filters]
        overtakes = "reorder" in execution.rig.faults
        links, blocked = self._cluster.links, self._cluster.blocked
        queues = [queue for link, queue in links.items() if nodes[link[1]].is_up and link not in blocked]
        self._random.shuffle(queues)
        for message in (each for queue in queues for each in (queue if overtakes else queue[:1])):
            verb: str = next((verb for fits, verb in filters if fits.match(message)), "deliver")
            if verb in ("duplicate", "rewrite") and _key(message) in self._treated:
                verb = "deliver"
            if verb != "hold" and execution.may(verb, nodes[message.sender]):
                self._treat(verb, message)
                return True
        return False

    def _treat(self, verb: str, message: Message) -> None:
        execution = self._execution
        execution.do_with(verb, message, {"seed": self._random.getrandbits(16)} if verb == "rewrite" else None)
        self._treated.add(_key(message))
        if verb == "rewrite":
            sent = (each for queue in self._cluster.links.values() for each in queue)
            self._treated.update(_key(each) for each in sent if each.name.origin == execution.last_id)
            execution.do_with("drop", message)


class _Matcher:
    def __init__(self, senders: set[int], receivers: set[int], types: tuple[str, ...]) -> None:
        self._senders, self._receivers, self._types = senders, receivers, types

    def match(self, message: Message) -> bool:
        is_of_type = not self._types or message.name.type in self._types
        return is_of_type and message.sender in self._senders and message.receiver in self._receivers


def _key(message: Message) -> tuple[int, int, MessageName]:
    return message.sender, message.receiver, message.name
