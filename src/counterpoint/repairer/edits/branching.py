"""Rewrite a `receive` so that it takes one more label, and does something else when that label comes."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from counterpoint.protocol.steps import Receive
from counterpoint.repairer.document import EXITS, Splice
from counterpoint.repairer.scene import Scene, bare_call, quoted


class Reaction(NamedTuple):
    cost: float
    words: str
    splices: tuple[Splice, ...]


def widened(scene: Scene, agent: int, step: Receive, call: ast.Call, label: str, sources: str | None = None) -> str:
    """The text of the call, with one more label."""
    doc = scene.doc
    labels = [doc.source(each) for each in call.args[1:]]
    if not step.asks_for(label):
        labels = [*(labels or map(quoted, scene.labels(step.sources, agent))), quoted(label)]
    keywords = [f"{keyword.arg}={doc.source(keyword.value)}" for keyword in call.keywords]
    return f"receive({', '.join([sources or doc.source(call.args[0]), *labels, *keywords])})"


class _Test(NamedTuple):
    """How to find out whether the label came, and the statement that then remains."""

    setup: str
    message: str
    remainder: str

    def came(self, label: str, *, may_time_out: bool) -> str:
        return f"{f'{self.message} and ' * may_time_out}{self.message}.label == {quoted(label)}"


def _test(scene: Scene, statement: ast.stmt, call: ast.Call, text: str, *, needs_name: bool) -> _Test:
    doc = scene.doc
    if bare_call(statement, "receive") and not needs_name:
        return _Test("", text, "")
    if isinstance(statement, ast.Assign) and statement.value is call and isinstance(statement.targets[0], ast.Name):
        return _Test(doc.snippet([statement], doc.substitute(call, text)), statement.targets[0].id, "")
    name = doc.fresh(doc.function_of(statement), "message")
    remainder = "" if bare_call(statement, "receive") else doc.snippet([statement], doc.substitute(call, name))
    return _Test(f"{name} = {text}", name, remainder)


def reactions(scene: Scene, agent: int, step: Receive, call: ast.Call, label: str) -> Iterator[Reaction]:
    """The ways in which an agent can take `label` to mean that what it waits for is not coming."""
    doc, text = scene.doc, widened(scene, agent, step, call, label)
    statement, polls = doc.enclosing(call)[0], step.timeout is not None
    if isinstance(statement, ast.While) and statement.test in doc.ancestors(call):
        name = doc.fresh(doc.function_of(statement), "message")
        rest_of_test = doc.source(statement.test).replace(doc.source(call), name)
        other = f"(({name} := {text}) is None or {name}.label" if polls else f"(({name} := {text}).label"
        other = f"{other} != {quoted(label)})"
        loose = isinstance(statement.test, ast.BoolOp | ast.IfExp | ast.NamedExpr)
        condition = f"{other if polls else other[1:-1]} and {f'({rest_of_test})' if loose else rest_of_test}"
        yield Reaction(0, "leaves its loop", (doc.substitute(statement.test, condition),))
        return
    test = _test(scene, statement, call, text, needs_name=polls)
    came, rest = test.came(label, may_time_out=polls), doc.following(statement)
    loop = next((each for each in doc.enclosing(statement)[1:] if isinstance(each, ast.While | ast.For)), None)
    # Skipping as much as the checker allows is safest: the agent then does no work that it was not told to do.
    for count in range(len(rest), -1 if test.remainder else 0, -1):
        other = f"not ({came})" if polls else came.replace(".label == ", ".label != ")
        guarded = doc.under(f"if {other}:", test.remainder, doc.snippet(rest[:count]))
        splice = doc.replace([statement, *rest[:count]], test.setup, guarded)
        yield Reaction(0.1 + 0.1 * (len(rest) - count), "skips what depends on it", (splice,))
    for leave, words in [("break", "leaves its loop")] * bool(loop) + [("return", "stops")]:
        splice = doc.replace([statement], test.setup, doc.under(f"if {came}:", leave), test.remainder)
        yield Reaction(0.15 if leave == "break" else 0.25, words, (splice,))
    if not test.remainder and (not rest or isinstance(rest[0], EXITS)):
        yield Reaction(0.3, "goes on", (doc.substitute(call, text),))


def count_down(scene: Scene, agent: int, step: Receive, call: ast.Call, label: str) -> Reaction | None:
    """Let a loop that serves several peers end when each of them has sent `label`."""
    doc, statement = scene.doc, scene.doc.enclosing(call)[0]
    loop = next((each for each in doc.enclosing(statement)[1:] if isinstance(each, ast.While)), None)
    if loop is None or len(step.sources) < 2:
        return None
    active = doc.fresh(doc.function_of(loop), "active")
    test = _test(scene, statement, call, widened(scene, agent, step, call, label, active), needs_name=True)
    forever = isinstance(loop.test, ast.Constant)
    leaves = doc.under(
        f"if {test.came(label, may_time_out=step.timeout is not None)}:",
        f"{active}.remove({test.message}.sender)",
        "continue",
    )
    splices = (
        doc.insert(doc.before(loop), f"{active} = set({doc.source(call.args[0])})"),
        doc.substitute(loop.test, active if forever else f"{active} and ({doc.source(loop.test)})"),
        doc.replace([statement], test.setup, leaves, test.remainder),
    )
    return Reaction(0, "stops when all have said so", splices)
