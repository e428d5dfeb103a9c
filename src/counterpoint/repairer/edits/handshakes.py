"""Make work wait for the work that it must come after."""

import ast
import re
from collections.abc import Iterator

from counterpoint.protocol import Kind
from counterpoint.protocol.source import Site
from counterpoint.protocol.steps import Work
from counterpoint.repairer.document import Gap
from counterpoint.repairer.scene import MEMBER_NAMES, Candidate, Scene, bare_call, quoted


def propose(scene: Scene) -> Iterator[Candidate]:
    agent = scene.found.agent
    if agent is None or scene.found.kind is not Kind.ORDER:
        return
    step = scene.node(agent).step
    assert isinstance(step, Work)
    name = next(each for each in step.after if each not in scene.last.done)
    authors = {
        (scene.agent(other).group, node.site): (other, node.step)
        for other in reversed(scene.agents)
        for node in scene.agent(other).nodes
        if isinstance(node.step, Work) and name in (node.step.name, *node.step.undoes)
    }
    for (_, site), (author, work) in authors.items():
        if author != agent:
            yield from _handshake(scene, author, site, work, agent, step)
        if work.may_fail:
            yield from _heed_failure(scene, author, site, work)


def _places_after(scene: Scene, site: Site) -> Iterator[tuple[float, Gap]]:
    for depth, statement in enumerate(scene.statements(site)):
        if isinstance(statement, ast.If) and not isinstance(statement.test, ast.UnaryOp):
            yield depth + 0.3, Gap(statement, statement.body, 0)
        for level, around in enumerate(scene.doc.enclosing(statement)):
            in_lock = isinstance(scene.doc.parents[around], ast.With)
            yield depth + 0.1 * level + 0.25 * in_lock, scene.doc.after(around)


def _places_before(scene: Scene, site: Site) -> Iterator[tuple[float, Gap]]:
    for depth, statement in enumerate(scene.statements(site)):
        for level, around in enumerate(scene.doc.enclosing(statement)):
            in_lock = isinstance(scene.doc.parents[around], ast.With)
            yield depth + 0.1 * level + 0.25 * in_lock, scene.doc.before(around)


def _exchanges(scene: Scene, author: int, reader: int, label: str) -> Iterator[tuple[str, str]]:
    """Pairs of a `send` and a `receive`: between all members, between members in step, or between just these two."""
    doc, source, target = scene.doc, scene.agent(author).group, scene.agent(reader).group
    i, j = scene.index_name(author), scene.index_name(reader)
    at, to = scene.members(author).index(author), scene.members(reader).index(reader)
    if i and j and source != target and at == to:
        yield f"send({target}[{i}], {label})", f"receive({source}[{j}], {label})"
    elif i and j and at != to:
        yield (
            _to_neighbour(scene, "send", target, i, to - at, label),
            _to_neighbour(scene, "receive", source, j, at - to, label),
        )
    member = doc.fresh(scene.function(reader), *MEMBER_NAMES)
    from_all = doc.under(f"for {member} in {source}:", f"receive({member}, {label})")
    yield f"send({target}, {label})", from_all if i else f"receive({source}, {label})"
    send, receive = f"send({scene.agent(reader).name}, {label})", f"receive({scene.agent(author).name}, {label})"
    yield doc.under(f"if {i} == {at}:", send) if i else send, doc.under(f"if {j} == {to}:", receive) if j else receive


def _to_neighbour(scene: Scene, verb: str, group: str, index: str, distance: int, label: str) -> str:
    """A step towards the member of a group that is some way from one's own index, if there is one."""
    if distance > 0:
        return scene.doc.under(
            f"if {index} + {distance} < len({group}):", f"{verb}({group}[{index} + {distance}], {label})"
        )
    return scene.doc.under(f"if {index} >= {-distance}:", f"{verb}({group}[{index} - {-distance}], {label})")


def _handshake(scene: Scene, author: int, site: Site, work: Work, reader: int, later: Work) -> Iterator[Candidate]:
    stem = re.sub(r"[-_ ]?\d+$", "", work.name) if scene.index_name(author) else work.name
    label = scene.new_label(f"{stem}-done", reader)
    names = scene.agent(author).group, scene.agent(reader).group
    reason = f"{names[0]} sends {label}, and {names[1]} waits for that before {later.name}"
    for rank, (send, receive) in enumerate(_exchanges(scene, author, reader, quoted(label))):
        for late, after in _places_after(scene, site):
            for early, before in _places_before(scene, scene.node(reader).site):
                splices = scene.doc.insert(after, send), scene.doc.insert(before, receive)
                yield scene.edit(3.5 + 0.3 * rank + late + early, reason, *splices)


def _heed_failure(scene: Scene, agent: int, site: Site, work: Work) -> Iterator[Candidate]:
    doc, statement = scene.doc, scene.doc.statement_at(site)
    if call := bare_call(statement, "work"):
        rest, reason = doc.following(statement), f"{scene.agent(agent).group} goes on only if {work.name} succeeded"
        for count in range(1, len(rest) + 1):
            guarded = doc.under(f"if {doc.source(call)}:", doc.snippet(rest[:count]))
            yield scene.edit(3 + 0.1 * count, reason, doc.replace([statement, *rest[:count]], guarded))
        yield scene.edit(4, reason, doc.replace([statement], doc.under(f"if not {doc.source(call)}:", "return")))
