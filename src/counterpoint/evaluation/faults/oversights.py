"""Errors of thought: the author wrote what they meant, and had not seen all that can happen."""

import ast
from collections.abc import Iterator
from itertools import combinations, pairwise

from counterpoint.evaluation.faults.drafts import (
    STEPS,
    Change,
    Draft,
    called,
    expression,
    has_call,
    keyword,
    rewritten,
    strings,
)


def missing_branch(draft: Draft) -> Iterator[Change]:
    """One answer or one case is not thought of. An author who forgets a label neither awaits nor handles it."""
    for branch in draft.nodes(ast.If):
        yield {branch: _test_alone(branch) + branch.orelse}
        if branch.orelse:
            yield {each: [] for each in branch.orelse}
    for case in draft.nodes(ast.match_case):
        yield {case: []}
    for call in draft.calls("receive"):
        if len(call.args) > 2:
            for label in call.args[1:]:
                yield {label: [], **_without_handling(draft.function_of(call), label)}


def _test_alone(branch: ast.If) -> list[ast.stmt]:
    """What stays of an `if` whose answer nobody looks at: the steps in its test."""
    kept: list[ast.stmt] = []
    for node in ast.walk(branch.test):
        if isinstance(node, ast.NamedExpr):
            return [ast.Assign([node.target], node.value)]
        if isinstance(node, ast.Call) and called(node) in STEPS:
            kept.append(ast.Expr(node))
    return kept


def _without_handling(function: ast.FunctionDef, label: ast.expr) -> Change:
    change: dict[ast.AST, list[ast.stmt]] = {}
    wanted = ast.unparse(label)
    for node in ast.walk(function):
        match node:
            case ast.If(ast.Compare(_, [ast.Eq()], [value])) if ast.unparse(value) == wanted:
                if not has_call(node.test, *STEPS):
                    change[node] = node.orelse
            case ast.match_case(pattern) if list(map(ast.unparse, strings(pattern))) == [wanted]:
                change[node] = []
    return change


def ignored_failure(draft: Draft) -> Iterator[Change]:
    """Work that may fail, or a step that may time out, is taken to succeed."""
    for step in draft.calls("work", "acquire", "take"):
        if not (keyword(step, "may_fail") or keyword(step, "timeout")):
            continue
        match draft.parents[step]:
            case ast.Assign([ast.Name(name)]) as statement:
                uses = [each for each in draft.nodes(ast.Name) if each.id == name and isinstance(each.ctx, ast.Load)]
                own = [each for each in uses if draft.function_of(each) is draft.function_of(step)]
                yield {statement: ast.Expr(step), **dict(_taken_for_true(draft, each) for each in own)}
            case ast.If() | ast.While() | ast.UnaryOp():
                test, kept = _taken_for_true(draft, step)
                if isinstance(kept, list):
                    yield {test: [ast.Expr(step), *kept]}


def _taken_for_true(draft: Draft, result: ast.expr) -> tuple[ast.AST, ast.expr | list[ast.stmt]]:
    """The code that looks at a result, and what is left of it if that is always true."""
    parent = draft.parents[result]
    negated = isinstance(parent, ast.UnaryOp)
    test = parent if negated else result
    choice = draft.parents[test]
    if isinstance(choice, ast.If | ast.While | ast.IfExp) and choice.test is test:
        return choice, choice.orelse if negated else choice.body
    return result, ast.Constant(True)


def late_message(draft: Draft) -> Iterator[Change]:
    """Nobody thought that a message could arrive when it is no longer wanted."""
    for function in draft.functions:
        for decorator in function.decorator_list:
            if discards := keyword(decorator, "discards"):
                yield {discards: []}


def lock_order(draft: Draft) -> Iterator[Change]:
    """Locks are taken one by one as the work needs them, not in an order that all agents share."""
    for first, second in _ordered_locks(draft):
        yield {first: second, second: first}
    for statement in draft.nodes(ast.Expr):
        call = statement.value
        if isinstance(call, ast.Call) and called(call) == "acquire" and len(call.args) > 1:
            for order in (call.args, call.args[::-1]):
                yield {statement: [ast.Expr(ast.Call(call.func, [lock], [])) for lock in order]}
    for call in draft.calls("sorted"):
        yield {call: call.args[0]}
    for function in draft.functions:
        pairs = [call for call in draft.calls("min", "max") if draft.function_of(call) is function]
        if pairs and all(len(call.args) == 2 for call in pairs):
            yield {call: call.args[called(call) == "max"] for call in pairs}


def _ordered_locks(draft: Draft) -> Iterator[tuple[ast.AST, ast.AST]]:
    """The pairs of nodes that say which of two locks is taken first."""
    for holding in draft.nodes(ast.With):
        nested = [item for inner in holding.body if isinstance(inner, ast.With) for item in inner.items]
        yield from combinations([*holding.items, *nested], 2)
    for block in draft.blocks():
        yield from pairwise(statement for statement in block if called(statement) == "acquire")
    for call in draft.calls(*(function.name for function in draft.functions)):
        yield from combinations((each for each in call.args if ast.unparse(each) in draft.locks), 2)


def lock_held_too_long(draft: Draft) -> Iterator[Change]:
    """A lock is held through the wait before its work, or through the wait after it."""
    for block in draft.blocks():
        waits = [at for at, statement in enumerate(block) if has_call(statement, "receive", "take")]
        for at, holding in enumerate(block):
            if not isinstance(holding, ast.With):
                continue
            for wait in waits:
                before, after = block[wait:at], block[at + 1 : wait + 1]
                wider = ast.With(holding.items, [*before, *holding.body, *after])
                yield {holding: wider, **{each: [] for each in (*before, *after)}}


def early_exit(draft: Draft) -> Iterator[Change]:
    """An agent leaves when its own part is over, or leaves more than the loop that it is in."""
    for jump in draft.nodes(ast.stmt):
        if isinstance(jump, ast.Break | ast.Continue):
            yield {jump: ast.Return(None)}
        if isinstance(jump, ast.Continue):
            yield {jump: ast.Break()}
    for branch in draft.nodes(ast.If):
        for arm in filter(None, (branch.body, branch.orelse)):
            if isinstance(arm[-1], ast.Expr):
                yield {arm[-1]: [arm[-1], ast.Return(None)]}


def fixed_order(draft: Draft) -> Iterator[Change]:
    """An agent waits for its peers in turn, when any of them may be first."""
    for call in draft.calls("receive"):
        sources = call.args[0]
        if not _is_several(draft, sources):
            continue
        loop: ast.AST = call
        while not isinstance(loop, ast.For | ast.While | ast.FunctionDef):
            loop = draft.parents[loop]
        if isinstance(loop, ast.FunctionDef) or (isinstance(loop, ast.While) and call in ast.walk(loop.test)):
            continue
        peer = ast.Name("each_peer")
        body = rewritten(loop, {sources: peer}).body
        in_turn = ast.For(peer, expression(f"list({ast.unparse(sources)})"), body, [])
        yield {loop: in_turn if isinstance(loop, ast.For) else ast.While(loop.test, [in_turn], loop.orelse)}


def _is_several(draft: Draft, peers: ast.expr) -> bool:
    if not isinstance(peers, ast.Name):
        return isinstance(peers, ast.List | ast.Tuple | ast.Set | ast.ListComp) or called(peers) in ("list", "set")
    assigned = (each for each in ast.walk(draft.tree) if isinstance(each, ast.Assign))
    values = [each.value for each in assigned if ast.unparse(each.targets[0]) == peers.id]
    return peers.id in draft.groups or any(
        _is_several(draft, each) for each in values if not isinstance(each, ast.Name)
    )


def one_for_all(draft: Draft) -> Iterator[Change]:
    """One member of a group is told or awaited, where all must be."""
    for call in draft.calls("send"):
        match peers := call.args[0]:
            case ast.List(members) | ast.Tuple(members):
                for member in members:
                    yield {member: []}
            case ast.Name(name) if name in draft.groups:
                yield {peers: expression(f"{name}[0]")}
    for loop in draft.nodes(ast.For):
        if has_call(loop, "receive") and ast.unparse(loop.target) == "_":
            yield {loop: loop.body}
