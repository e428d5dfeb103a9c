"""The links between nodes, and the messages in flight on them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

from counterpoint.hunter.simulator.steps import MessageName

Link = tuple[int, int]
"""A sender and a receiver."""

new_tuple = tuple.__new__
"""Makes a named tuple in a third of the time."""


class Message(NamedTuple):
    serial: int
    """Messages sort in the order in which they were sent."""
    sender: int
    receiver: int
    name: MessageName
    body: Any
    text: str


class Network:
    """The only code that changes a link. A severed link loses what is sent if `is_lossy`, and otherwise delays it."""

    def __init__(self, *, is_lossy: bool) -> None:
        self._links: dict[Link, list[Message]] = {}
        self._severed: set[Link] = set()
        self._is_lossy = is_lossy
        self.links: Mapping[Link, Sequence[Message]] = self._links
        """The links that have messages, each with its oldest first."""
        self.severed: Set[Link] = self._severed
        self.blocked: Set[Link] = set() if is_lossy else self._severed
        """The links that deliver nothing until they are mended."""
        self.sent = 0

    def messages(self) -> Iterator[Message]:
        return (message for queue in self._links.values() for message in queue)

    def send(self, link: Link, origin: int, type: str, body: Any, text: str) -> None:
        """`origin` is the id of the step that sends it."""
        if self._is_lossy and link in self._severed:
            return
        queue, ordinal = self._links.setdefault(link, []), 0
        for earlier in reversed(queue):
            if earlier.name.origin != origin:
                break
            if earlier.name.type == type:
                ordinal = earlier.name.ordinal + 1
                break
        self.sent += 1
        queue.append(
            new_tuple(Message, (self.sent, *link, new_tuple(MessageName, (type, origin, ordinal)), body, text))
        )

    def take(self, link: Link, position: int) -> Message:
        queue = self._links[link]
        message = queue.pop(position)
        if not queue:
            del self._links[link]
        return message

    def take_all(self, link: Link) -> list[Message]:
        return self._links.pop(link, [])

    def put_back(self, message: Message) -> None:
        """Return a message that was taken to the front of its link."""
        self._links.setdefault((message.sender, message.receiver), []).insert(0, message)

    def sever(self, links: Iterable[Link]) -> None:
        self._severed.update(links)

    def mend(self) -> None:
        self._severed.clear()
