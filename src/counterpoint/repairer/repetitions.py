"""What the agents of a protocol can do more than once. An option such as "retry" means nothing without that."""

from collections import defaultdict
from collections.abc import Collection

from counterpoint.protocol import Agent, Node, Protocol
from counterpoint.protocol.steps import Decide, Got, Outcome, Receive, Send, Work

Edge = tuple[int, Node, Outcome]
Duty = tuple[str, str]
"""An agent or a group, and something that it does, in words."""


def required(protocol: Protocol, edges: Collection[Edge]) -> set[Duty]:
    """The repetitions that are plainly meant, which a repair must keep."""
    return _repetitions(protocol, edges, are_meant=True)


def possible(protocol: Protocol, edges: Collection[Edge]) -> set[Duty]:
    return _repetitions(protocol, edges, are_meant=False)


def _repetitions(protocol: Protocol, edges: Collection[Edge], *, are_meant: bool) -> set[Duty]:
    successors: dict[Node, set[Node]] = defaultdict(set)
    places: dict[Duty, set[Node]] = defaultdict(set)
    replies: dict[Node, dict[str, Node]] = defaultdict(dict)
    for number, node, outcome in edges:
        agent = protocol.agents[number]
        successors[node].add(following := agent.nodes[node.edges[outcome]])
        if isinstance(node.step, Decide) and not picks_a_queue(protocol, number, node):
            places[agent.name, f"get to answer {node.step.question!r} more than once"].add(node)
        elif isinstance(node.step, Work) and node.step.may_fail:
            places[agent.name, f"get to try {node.step.name} more than once"].add(node)
        elif isinstance(node.step, Send):
            if not are_meant or _is_in_closed_loop(agent, node):
                places[agent.name, f"get to send {node.step.label} more than once"].add(node)
            else:
                replies[node] = _replies(agent, following)

    def leads(starts: set[Node], ends: set[Node]) -> bool:
        seen, frontier = set(starts), starts
        while frontier := {following for node in frontier for following in successors[node]} - seen:
            seen |= frontier
        return not seen.isdisjoint(ends)

    found = {duty for duty, nodes in places.items() if leads({n for each in nodes for n in successors[each]}, nodes)}
    for number, node, _ in edges:
        # One reply ends the exchange and another has the message sent again: that is a request to try again.
        if len({leads({after}, {node}) for after in replies.get(node, {}).values()}) == 2:
            assert isinstance(node.step, Send)
            found.add((protocol.agents[number].name, f"get to send {node.step.label} more than once"))
    return found


def _replies(agent: Agent, node: Node) -> dict[str, Node]:
    """Where each label leads, if this node receives."""
    return {each.label: agent.nodes[target] for each, target in node.edges.items() if isinstance(each, Got)}


def _is_in_closed_loop(agent: Agent, node: Node) -> bool:
    """Whether a node leads back to itself with no branch on the way. Only its author knows when such a loop is over."""
    seen, current = set[Node](), node
    while len(current.edges) == 1 and current not in seen:
        seen.add(current)
        current = agent.nodes[next(iter(current.edges.values()))]
    return current is node and bool(seen)


def picks_a_queue(protocol: Protocol, agent: int, node: Node) -> bool:
    steps = [protocol.agents[agent].nodes[target].step for target in node.edges.values()]
    sources = {step.sources for step in steps if isinstance(step, Receive)}
    return len(sources) == len(steps) > 1
