"""The names of the pieces of work, and the check that every requirement refers to one."""

import ast
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from glob import escape

from counterpoint.errors import suggestion
from counterpoint.protocol.automata import Agent, Goal
from counterpoint.protocol.source import Site, Source
from counterpoint.protocol.steps import Work


def work_names(source: Source, agents: Sequence[Agent], goals: Sequence[Goal]) -> tuple[str, ...]:
    """List every piece of work, and refuse a requirement that names another.

    Some code is out of reach even for an agent alone, such as a branch for a label that nobody sends. Its work exists
    all the same, so its name is read from the text: `f"draft-{i}"` there answers to any name that starts `draft-`.
    """
    steps = {(node.step, node.site): None for agent in agents for node in agent.nodes if isinstance(node.step, Work)}
    names = {step.name: None for step, _ in steps}
    explored = {site[:2] for _, site in steps}
    patterns = []
    required = [(name, Site(goal.line, 0)) for goal in goals for name in goal.names]
    required += [(name, site) for step, site in steps for name in (*step.after, *step.excludes, *step.undoes)]
    for call in ast.walk(source.tree):
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.func.id == "work":
            site = Site(call.lineno, call.col_offset)
            for argument in [*call.args[:1], *(each.value for each in call.keywords if each.arg == "name")]:
                for text, pattern in _readings(argument):
                    if site[:2] not in explored or escape(text) == pattern:
                        names[text] = None
                        patterns.append(pattern)
            required += [(name, site) for name in _literal_requirements(call)]
    for name, site in required:
        if name not in names and not any(fnmatchcase(name, pattern) for pattern in patterns):
            hint = suggestion(name, names, otherwise="Add that work, or correct the name.")
            raise source.error(site, f"A requirement names {name!r}, but no work has that name. {hint}")
    return tuple(names)


def _readings(node: ast.expr) -> Iterator[tuple[str, str]]:
    """What an expression could be, as text for a person and as a glob."""
    match node:
        case ast.Constant(str(text)):
            yield text, escape(text)
        case ast.IfExp(_, body, otherwise):
            yield from _readings(body)
            yield from _readings(otherwise)
        case ast.JoinedStr(parts):
            read = [next(_readings(part)) for part in parts]
            yield "".join(text for text, _ in read), "".join(pattern for _, pattern in read)
        case _:
            yield "{" + ast.unparse(node.value if isinstance(node, ast.FormattedValue) else node) + "}", "*"


def _literal_requirements(call: ast.Call) -> Iterator[str]:
    for keyword in call.keywords:
        if keyword.arg in ("after", "excludes", "undoes") and isinstance(keyword.value, ast.List | ast.Tuple):
            for item in keyword.value.elts:
                if isinstance(item, ast.Constant) and isinstance(item.value, str):
                    yield item.value
