"""Which names a piece of code binds, by Python's rules."""

import ast
from collections.abc import Iterable, Iterator


def bindings(nodes: Iterable[ast.AST]) -> Iterator[ast.Name]:
    """Every place where these statements bind a name in their own scope."""
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node
        elif isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]  # Its target has a scope of its own, but a `:=` within it does not.
        elif not isinstance(node, ast.FunctionDef):
            pending += list(ast.iter_child_nodes(node))[::-1]


def parameters(function: ast.FunctionDef) -> list[str]:
    found = function.args
    return [each.arg for each in (*found.posonlyargs, *found.args, found.vararg, *found.kwonlyargs) if each]


def defaults(function: ast.FunctionDef) -> dict[str, ast.expr]:
    found = function.args
    positional = [*found.posonlyargs, *found.args]
    pairs = [
        *zip(positional[len(positional) - len(found.defaults) :], found.defaults, strict=True),
        *zip(found.kwonlyargs, found.kw_defaults, strict=True),
    ]
    return {parameter.arg: default for parameter, default in pairs if default}
