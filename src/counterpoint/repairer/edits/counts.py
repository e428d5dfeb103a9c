"""Correct the number of turns of a loop that sends or receives."""

import ast
from collections.abc import Iterator

from counterpoint.protocol import Kind
from counterpoint.repairer.scene import Candidate, Scene, calls_in

_KINDS = (Kind.DEADLOCK, Kind.UNREAD_MESSAGE, Kind.ORDER)


def propose(scene: Scene) -> Iterator[Candidate]:
    if scene.found.kind not in _KINDS:
        return
    functions = {function: None for agent in scene.agents for function in scene.functions(agent)}
    for function in functions:
        for loop in ast.walk(function):
            if isinstance(loop, ast.For) and loop.iter in calls_in([loop.iter], "range"):
                for cost, count in _counts(scene, loop):
                    reason = f"in {function.name}, a loop goes over {count}, and not over {ast.unparse(loop.iter)}"
                    yield scene.edit(cost, reason, scene.doc.substitute(loop.iter, count))


def _counts(scene: Scene, loop: ast.For) -> Iterator[tuple[float, str]]:
    """A loop that serves messages may follow their number. Any other may only grow, since fewer turns say less."""
    doc, call = scene.doc, loop.iter
    assert isinstance(call, ast.Call)
    serves = calls_in(loop.body[:1], "receive")
    if not serves and not calls_in(loop.body, "send", "receive"):
        return
    match call.args:
        case [ast.BinOp(whole, ast.Sub(), ast.Constant())] | [ast.Constant(1), whole]:
            yield 1.4, f"range({doc.source(whole)})"
        case [ast.BinOp(whole, ast.Add(), ast.Constant())] if serves:
            yield 2.5, f"range({doc.source(whole)})"
        case [ast.Constant(int())] if serves:
            named = {node.id for node in ast.walk(serves[0]) if isinstance(node, ast.Name)}
            for group in sorted(named & scene.groups()):
                yield 2.5, f"range(len({group}))"
