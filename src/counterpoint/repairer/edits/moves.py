"""Move statements across a lock's edge, a neighbour or a branch."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from counterpoint.protocol import Kind
from counterpoint.protocol.operations import MUTATORS
from counterpoint.protocol.steps import Acquire, Receive, Send, Work
from counterpoint.repairer.document import EXITS, Document, Gap, blocks_of
from counterpoint.repairer.scene import Candidate, Scene

_RUN_MAX = 3
_STEPS = frozenset({"work", "decide", "send", "receive", "acquire", "acquire_any", "release", "take", "put"})


class _Traits(NamedTuple):
    steps: frozenset[str]
    """With "assert", and "exit" for a jump out."""
    reads: frozenset[str]
    writes: frozenset[str]


def propose(scene: Scene) -> Iterator[Candidate]:
    costs: dict[ast.FunctionDef, float] = {}
    for agent, cost in _suspects(scene).items():
        for function in scene.functions(agent):
            costs[function] = min(cost, costs.get(function, cost))
    focus = {
        each
        for agent in scene.agents
        if not scene.node(agent).is_end
        for each in scene.statements(scene.node(agent).site)
    }
    for function, cost in costs.items():
        gaps = list(scene.doc.gaps(function))
        for start in gaps:
            for length in range(1, min(_RUN_MAX, len(start.block) - start.position) + 1):
                run = start.block[start.position : start.position + length]
                yield from _moves(scene, function, run, gaps, focus, cost + 0.7 * (length - 1))


def _suspects(scene: Scene) -> dict[int, float]:
    """The agents whose code may be at fault, each with a cost."""
    culprit = scene.found.agent
    if scene.found.kind in (Kind.UNGUARDED_WORK, Kind.UNRELEASED, Kind.BAD_RELEASE) and culprit is not None:
        return {culprit: 0}
    near = {*scene.waiting(), *(move.agent for move in scene.found.loop), *([] if culprit is None else [culprit])}
    for agent in list(near):
        match step := scene.node(agent).step:
            case Receive(sources):
                near.update(sources)
            case Send(to):
                near.add(to)
            case Acquire():
                near.update(each for each in scene.agents if set(step.resources) & set(scene.node(each).held))
            case Work(after=after):
                steps = ((each, node.step) for each in scene.agents for node in scene.agent(each).nodes)
                near.update(each for each, w in steps if isinstance(w, Work) and {w.name, *w.undoes} & set(after))
    near.update(agent for channel, _ in scene.last.queues for agent in channel)
    return {agent: 0 if agent in near else 1.5 for agent in scene.agents}


def _traits(doc: Document, nodes: Sequence[ast.AST]) -> _Traits:
    steps, reads, writes = set[str](), set[str](), set[str]()
    for node in (each for top in nodes for each in ast.walk(top)):
        match node:
            case ast.Call(ast.Name(name)) if name in doc.functions:
                steps |= _traits(doc, doc.functions[name].body).steps - {"exit"}
                writes |= {each.id for each in node.args if isinstance(each, ast.Name)} - doc.functions.keys()
            case ast.Call(ast.Name(name)) if name in _STEPS:
                steps.add(name)
            case ast.Call(ast.Attribute(owner, method)) if method in MUTATORS:
                writes |= _traits(doc, [owner]).reads
            case ast.Subscript(owner, _, ast.Store()):
                writes |= _traits(doc, [owner]).reads
            case ast.Name(name, context):
                (writes if isinstance(context, ast.Store) else reads).add(name)
            case ast.Assert() | ast.With():
                steps.add("assert" if isinstance(node, ast.Assert) else "acquire")
            case ast.Return():
                steps.add("exit")
            case ast.Break() | ast.Continue():
                loop = next(each for each in doc.ancestors(node) if isinstance(each, ast.While | ast.For))
                steps |= set() if any(top in doc.ancestors(loop) for top in nodes) else {"exit"}
    return _Traits(frozenset(steps), frozenset(reads), frozenset(writes - {"_"}))


def _path(doc: Document, gap: Gap) -> list[tuple[ast.AST, int]]:
    """The blocks around a gap, outermost first."""
    owners = [each for each in doc.ancestors(gap.owner) if blocks_of(each)]
    blocks = [gap.block, *(doc.before(s).block for each in owners[:-1] for s in [_statement(doc, each)])]
    return [(owner, id(block)) for owner, block in zip(owners, blocks, strict=True)][::-1]


def _statement(doc: Document, node: ast.AST) -> ast.stmt:
    return next(each for each in doc.ancestors(node) if isinstance(each, ast.stmt))


def _crossed(doc: Document, source: Gap, run: Sequence[ast.stmt], target: Gap) -> list[ast.AST]:
    """The code that a run passes: whole statements, and the headers of blocks that it enters or leaves."""
    chains = []
    for gap in (source, target):
        chain = [gap]
        while not isinstance(chain[-1].owner, ast.FunctionDef):
            chain.append(doc.before(_statement(doc, chain[-1].owner)))
        chains.append(chain[::-1])
    shared = max(at for at, (one, other) in enumerate(zip(*chains, strict=False)) if one.block is other.block)
    ends = [(chain[shared].position, len(chain) > shared + 1, at) for at, chain in enumerate(chains)]
    early, late = (chains[at] for *_, at in sorted(ends))
    crossed: list[ast.AST] = [
        *early[shared].block[early[shared].position + (len(early) > shared + 1) : late[shared].position]
    ]
    for gap in early[shared + 1 :]:
        crossed += gap.block[gap.position + (gap is not early[-1]) :]
    for gap in late[shared + 1 :]:
        header = _statement(doc, gap.owner)
        crossed += [
            *gap.block[: gap.position],
            *(n for n in ast.iter_child_nodes(header) if isinstance(n, ast.expr | ast.withitem)),
        ]
    return [each for each in crossed if each not in run]


def _moves(
    scene: Scene, function: ast.FunctionDef, run: list[ast.stmt], gaps: list[Gap], focus: set[ast.stmt], cost: float
) -> Iterator[Candidate]:
    doc, source = scene.doc, scene.doc.before(run[0])
    moved, home = _traits(doc, run), _path(doc, source)
    is_exit = len(run) == 1 and isinstance(run[0], EXITS)
    if "assert" in moved.steps or not (moved.steps or moved.writes) or ("exit" in moved.steps and len(run) > 1):
        return
    if isinstance(source.owner, ast.With) and len(run) == len(source.block):
        return  # That would leave a lock that guards nothing.
    for target in gaps:
        stays = target.block is source.block and 0 <= target.position - source.position <= len(run)
        if stays or any(each in run for each in doc.ancestors(target.owner)):
            continue
        crossed, there = _crossed(doc, source, run, target), _path(doc, target)
        left, entered = [each[0] for each in home if each not in there], [each[0] for each in there if each not in home]
        price = _price(scene.found.kind, moved, _traits(doc, crossed), left, entered, target.line < run[0].lineno)
        if price is None or (is_exit and not (left or entered)):
            continue
        aimed = any(each in focus for node in (*run, *crossed) for each in ast.walk(node)) or not moved.steps
        price += cost + 0.15 * len(crossed) + 0.2 * len(left + entered) + (0 if aimed else 0.8) + 2 * is_exit
        what = doc.text[doc.start(run[0]) : doc.end(run[0])].split("\n")[0][:60] + (
            " and what follows" * (len(run) > 1)
        )
        reason = f"in {function.name}, `{what}` moves {_where(doc, run, target, left, entered)}"
        yield scene.edit(price, reason, doc.replace(run), doc.insert(target, doc.snippet(run)))


def _price(
    kind: Kind, moved: _Traits, crossed: _Traits, left: list[ast.AST], entered: list[ast.AST], upwards: bool
) -> float | None:
    """What a move costs, or `None` if it would change what is computed or what is consumed."""
    if moved.reads & crossed.writes or (moved.writes & crossed.writes) or ("assert" in crossed.steps and moved.writes):
        return None
    edges = [each for each in (*left, *entered) if not isinstance(each, ast.With)]
    crosses_loop = any(isinstance(each, ast.While | ast.For) for each in edges)
    if moved.writes & crossed.reads and (moved.steps or not crosses_loop):
        return None
    first, second = (moved.steps, crossed.steps) if upwards else (crossed.steps, moved.steps)
    if "work" in first and "take" in second:
        return None  # Work does not come before the supplies for it.
    price = 2.0
    if edges or "exit" in crossed.steps | moved.steps:
        if moved.steps & {"take", "put", "decide"} or ("work" in moved.steps and crosses_loop):
            return None
        if "work" in moved.steps:
            price += 2 if kind in (Kind.ORDER, Kind.CONFLICT) and entered else 6
        price += 3.2 if "send" in moved.steps and not crosses_loop else 0.5
    # A message that comes before the work, or work that comes before the message, drops an order that was meant.
    if ("send" in first and "work" in second) or ("work" in first and "receive" in second):
        price += 3
    if "work" in moved.steps and any(isinstance(each, ast.With) for each in left):
        price += 2
    return price


def _where(doc: Document, run: list[ast.stmt], target: Gap, left: list[ast.AST], entered: list[ast.AST]) -> str:
    def head(node: ast.AST) -> str:
        start = node.pattern.lineno if isinstance(node, ast.match_case) else getattr(node, "lineno", 1)
        return "`" + doc.text.split("\n")[start - 1].split("  #")[0].strip()[:60] + "`"

    if entered:
        is_else = target.block is getattr(entered[-1], "orelse", None)
        return f"into {'the `else` of ' * is_else}{head(entered[-1])}"
    if left:
        return f"out of {head(left[0])}"
    if target.line < run[0].lineno:
        return f"before {head(target.block[target.position])}"
    return f"after {head(target.block[target.position - 1])}"
