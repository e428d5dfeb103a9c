"""What to write in the place of each part of Python that the language leaves out."""

import ast

_CONSTRUCTS: dict[type[ast.AST] | tuple[type[ast.AST], ...], tuple[str, str]] = {
    (ast.Import, ast.ImportFrom): ("this import", "Import from counterpoint.lang only, at the top of the file."),
    (ast.Try, ast.TryStar): ("`try`", "Use work(..., may_fail=True) and test its result. `with` releases by itself."),
    ast.Raise: ("`raise`", "Write `assert False, 'why'` for what must never happen, or `return`."),
    (ast.Global, ast.Nonlocal): ("a shared variable", "Agents cannot change module-level values. Send a message."),
    ast.Delete: ("`del`", "Use .pop() or .remove()."),
    ast.ClassDef: ("a class", "Keep data in tuples, lists, sets and dicts."),
    ast.FunctionDef: ("a nested `def`", "Define it at the top level, and pass it what it needs."),
    ast.Lambda: ("`lambda`", "Define a helper with `def`, and call it by name."),
    (ast.AsyncFunctionDef, ast.AsyncFor, ast.AsyncWith, ast.Await): ("`async`", "Drop it: steps wait by themselves."),
    (ast.Yield, ast.YieldFrom): ("`yield`", "Return a list."),
    ast.GeneratorExp: ("a generator in this place", "Write a list comprehension, with [ and ]."),
    ast.Starred: ("`*` in this place", "Use it in a call, a list, a tuple or a set."),
    ast.Div: ("`/`", "Private code has no floats. Use //."),
    ast.MatMult: ("`@`", "Use arithmetic on whole numbers."),
    ast.pattern: ("this pattern", "A `case` takes literals, `|` and `_`. Use `if` for the rest."),
}

FUNCTIONS = {
    "print": "Say it in the instructions of a `work`, or leave it out.",
    "str": "Write an f-string.",
    "repr": "Write an f-string.",
    "int": "Write `1 if condition else 0`, or look the number up in a dict.",
    "bool": "Write `True if condition else False`.",
    "input": "Ask with decide(...).",
    "map": "Write a comprehension.",
    "filter": "Write a comprehension.",
    "frozenset": "Use set(...).",
    "next": "Index a list, or use a `for` loop.",
    "isinstance": "Compare with == or `is None`.",
}


def outside(node: ast.AST) -> str:
    what, instead = next(
        (advice for kinds, advice in _CONSTRUCTS.items() if isinstance(node, kinds)),
        (f"this construct ({type(node).__name__})", "See docs/language.md for what is."),
    )
    if isinstance(node, ast.Import | ast.ImportFrom):
        what = f"`{ast.unparse(node)}`"
    return f"{what[0].upper()}{what[1:]} is not part of the protocol language. {instead}"
