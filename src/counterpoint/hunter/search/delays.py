"""Keep messages waiting. That is no fault: every target must survive it, and no step records it."""

from collections import Counter
from collections.abc import Set
from random import Random

from counterpoint.hunter.simulator.cluster import Cluster, Node
from counterpoint.hunter.simulator.network import Link, Message

_DELAY_RATES = (0.0, 0.02, 0.02, 0.06, 0.06, 0.15, 0.5)
"""Each type of message draws one for a run. So in some runs a rare type is nearly always late."""
_RETURN_RATES = (0.002, 0.01, 0.03, 0.1)


class Delays:
    """Holds links and types of message, and sets single messages aside so that later ones overtake them."""

    def __init__(self, cluster: Cluster, random: Random) -> None:
        self._nodes, self._network, self._random = cluster.nodes, cluster.network, random
        self.may_overtake = False
        self.scale = 1.0
        """Of the rates at which messages are set aside."""
        self.held_links: set[Link] = set()
        self._held_types: set[tuple[str, int]] = set()
        """Each with a receiver."""
        self.held_calls: set[tuple[str, int]] = set()
        """Types of storage call, each with a node."""
        self.own_types = Counter[str]()
        """Those of the slow storage calls so far, and of the messages that nodes have sent to themselves."""
        self.busy: set[int] = set()
        """The nodes that have had either."""
        self._parked: list[Message] = []
        """Those of held types, which are off their links until the hold ends."""
        self.late: list[Message] = []
        """Off their links, each for a time of its own."""
        self.flaky: Link | None = None
        """Many of its messages are late."""
        self._rates: dict[str, float] = {}
        self._return_rate = random.choice(_RETURN_RATES)

    def waiting(self) -> list[Message]:
        return [*self._network.messages(), *self._parked, *self.late]

    def open_links(self) -> list[Link]:
        """Those that can deliver now. Now and then, a late message returns to its link first."""
        links, nodes, held, blocked = self._network.links, self._nodes, self.held_links, self._network.blocked
        if self.late and self._random.random() < self._return_rate * len(self.late):
            self._network.put_back(self.late.pop(self._random.randrange(len(self.late))))
        ready = [link for link in links if link not in held and nodes[link[1]].is_up and link not in blocked]
        if self._held_types and not self.may_overtake:
            return [link for link in ready if (links[link][0].name.type, link[1]) not in self._held_types]
        return ready

    def keeps(self, message: Message) -> bool:
        """Whether a message that was taken for delivery is set aside instead."""
        if not self.may_overtake:
            return False
        type = message.name.type
        if self._held_types and (type, message.receiver) in self._held_types:
            self._parked.append(message)
            return True
        if (rate := self._rates.get(type)) is None:
            rate = self._rates[type] = self._random.choice(_DELAY_RATES) * self.scale
        if self.flaky == (message.sender, message.receiver):
            rate = max(rate, 0.4)
        if is_late := self._random.random() < rate:
            self.late.append(message)
        return is_late

    def overtaken(self, node: int) -> list[Message]:
        """Take some late messages for this node: mostly the oldest few of one sender."""
        random = self._random
        if not (late := sorted(each for each in self.late if each.receiver == node and not self._is_blocked(each))):
            return []
        sender = random.choice(late).sender
        late = [each for each in late if each.sender == sender]
        taken = late[: random.randint(1, len(late))] if random.random() < 0.7 else [random.choice(late)]
        self.late = [each for each in self.late if each not in taken]
        return taken

    def _is_blocked(self, message: Message) -> bool:
        return (message.sender, message.receiver) in self._network.blocked

    def take_held(self, holds: Set[tuple[str, int]]) -> Message | None:
        """The oldest message that waits for one of these."""
        heads = (queue[0] for queue in self._network.links.values())
        held = [each for each in (*self._parked, *heads) if (each.name.type, each.receiver) in holds]
        if not (held := [each for each in held if self._nodes[each.receiver].is_up and not self._is_blocked(each)]):
            return None
        if (oldest := min(held)) in self._parked:
            self._parked.remove(oldest)
        else:
            self._network.take((oldest.sender, oldest.receiver), 0)
        return oldest

    def count_own_work(self, node: int, type: str) -> None:
        self.own_types[type] += 1
        self.busy.add(node)

    def hold(self, holds: Set[tuple[str, int]]) -> None:
        """Each is a node with a type, of message or of storage call."""
        self.own_types.update(call.name.type for node in self._nodes for call in node.pending)
        self._held_types |= holds
        self.held_calls |= {each for each in holds if each[0] in self.own_types}

    def hold_own_work(self, node: Node) -> None:
        """Hold some types of its storage calls and of what it sends itself, the later ones too."""
        self.hold({(type, node.number) for type in self.some_own_types(node)})

    def some_own_types(self, node: Node) -> list[str]:
        """Mostly frequent ones, since a hold on a type that does not come shows nothing."""
        self.own_types.update(call.name.type for call in node.pending)
        types, count = sorted(self.own_types), self._random.choice((1, 1, 1, 2, 4))
        weights = [self.own_types[each] ** 0.7 for each in types]
        return sorted({*self._random.choices(types, weights, k=count)}) if types else []

    @property
    def holds_types(self) -> bool:
        return bool(self._held_types)

    def holds_calls_of(self, node: int) -> bool:
        return any(each == node for _, each in self.held_calls)

    def end_a_hold(self) -> None:
        """That of the links, or of one type. So what was held together can come back in any order."""
        holds: list[Set[object]] = [self.held_links, *({each} for each in sorted(self._held_types | self.held_calls))]
        if holds := [each for each in holds if each]:
            self.end(self._random.choice(holds))

    def end(self, holds: Set[object]) -> None:
        self.held_links, self._held_types = self.held_links - holds, self._held_types - holds
        self.held_calls -= holds
        parked, self._parked = self._parked, []
        for message in reversed(parked):
            if (message.name.type, message.receiver) in self._held_types:
                self._parked.insert(0, message)
            else:
                self._network.put_back(message)

    def release(self) -> None:
        """Let every message go on."""
        self.flaky = None
        self.end(self.held_links | self._held_types | self.held_calls)
        while self.late:
            self._network.put_back(self.late.pop(self._random.randrange(len(self.late))))
