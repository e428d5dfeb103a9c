"""Tell a peer about a branch or a shutdown that it cannot see."""

import ast
from collections.abc import Iterator

from counterpoint.protocol.steps import CRASHED, Receive
from counterpoint.repairer.edits.branching import count_down, reactions
from counterpoint.repairer.scene import Candidate, Scene, calls_in, quoted


def propose(scene: Scene) -> Iterator[Candidate]:
    for agent, step, call in scene.receives():
        senders = {
            scene.agent(each).group: each for each in step.sources if not scene.semantics.has_crashed(scene.last, each)
        }
        for sender in senders.values():
            # A peer that is itself waiting is more likely a victim than the cause.
            extra = 0 if scene.node(sender).is_end else 1
            for candidate in (*_send_missing(scene, agent, step, sender), *_branch(scene, agent, step, call, sender)):
                yield candidate._replace(cost=candidate.cost + extra)
        if senders:
            yield from _shutdown(scene, agent, step, call, list(senders.values()))


def _send_missing(scene: Scene, agent: int, step: Receive, sender: int) -> Iterator[Candidate]:
    """Sending a label that another branch sends says what may not be true, so it costs more than a new label."""
    doc, sent = scene.doc, scene.labels([sender], agent)
    mentioned = [node.value for node in ast.walk(scene.function(agent)) if isinstance(node, ast.Constant)]
    compared = (each for each in mentioned if isinstance(each, str) and each.isidentifier())
    named = {
        each.value
        for call in calls_in([scene.function(agent)], "work", "send", "decide")
        for each in call.args
        if isinstance(each, ast.Constant)
    }
    labels = step.labels or dict.fromkeys([*sent, *(each for each in compared if each not in named), "stop"])
    for label in (each for each in labels if each != CRASHED):
        for rank, to in enumerate(scene.ways_to_name(sender, agent)):
            reason = f"{scene.agent(sender).group} sends the {label} that {scene.agent(agent).group} waits for"
            for distance, gap in scene.gaps(sender):
                cost = (5.5 if label in sent else 1.5) + distance + 0.3 * rank
                yield scene.edit(cost, reason, doc.insert(gap, f"send({to}, {quoted(label)})"))


def _branch(scene: Scene, agent: int, step: Receive, call: ast.Call, sender: int) -> Iterator[Candidate]:
    label, names = scene.new_label("skip", agent), (scene.agent(sender).group, scene.agent(agent).group)
    gaps = [(cost, gap) for cost, gap in scene.gaps(sender) if gap.owner is not scene.function(sender)]
    for reaction in reactions(scene, agent, step, call, label):
        reason = (
            f"{names[0]} sends {label} on the branch that {names[1]} cannot see, and {names[1]} then {reaction.words}"
        )
        for rank, to in enumerate(scene.ways_to_name(sender, agent)):
            for distance, gap in gaps:
                notice = scene.doc.insert(gap, f"send({to}, {quoted(label)})")
                yield scene.edit(3.6 + reaction.cost + distance + 0.3 * rank, reason, notice, *reaction.splices)


def _shutdown(scene: Scene, agent: int, step: Receive, call: ast.Call, senders: list[int]) -> Iterator[Candidate]:
    doc, label, name = scene.doc, scene.new_label("stop", agent), scene.agent(agent).group
    in_loop = any(isinstance(each, ast.While | ast.For) for each in doc.ancestors(call))
    if not in_loop and not scene.node(agent).site.callers:
        return
    peers = " and ".join(scene.agent(each).group for each in senders)
    ways = [list(dict.fromkeys([name, *scene.ways_to_name(each, agent)])) for each in senders]
    for rank in range(max(map(len, ways))):
        sends = [f"send({each[min(rank, len(each) - 1)]}, {quoted(label)})" for each in ways]
        ends = [
            doc.insert(gap, send) for sender, send in zip(senders, sends, strict=True) for gap in scene.exits(sender)
        ]
        # A peer that waits for this agent to finish has to say so before it waits.
        early = [
            [doc.insert(doc.before(statement), sends[0])]
            for each in senders[:1]
            if not scene.node(each).is_end
            for statement in doc.enclosing(scene.statements(scene.node(each).site)[-1])
        ]
        for each in filter(
            None, [*reactions(scene, agent, step, call, label), count_down(scene, agent, step, call, label)]
        ):
            reason = f"{peers} sends {label} when it has no more to say, and {name} then {each.words}"
            for notices in (ends, *early):
                yield scene.edit(
                    3.6 + each.cost + 0.3 * rank + 0.5 * (notices is not ends), reason, *notices, *each.splices
                )
