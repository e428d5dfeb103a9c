"""The names of the pieces of work, and the check that every requirement refers to one."""

import ast
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from glob import escape
from typing import NamedTuple

from counterpoint.errors import suggestion
from counterpoint.protocol import scopes
from counterpoint.protocol.automata import Agent
from counterpoint.protocol.declarations import Module
from counterpoint.protocol.source import Site, site_of
from counterpoint.protocol.steps import Work


class _Reading(NamedTuple):
    """What an expression could be, as text for a person and as a glob."""

    text: str
    pattern: str


def work_names(module: Module, agents: Sequence[Agent]) -> tuple[str, ...]:
    """List every piece of work, and refuse a requirement that names another.

    Some code is out of reach even for an agent alone, such as a branch for a label that nobody sends. Its work exists
    all the same, so its name is read from the text: `f"draft-{i}"` there answers to any name that starts `draft-`.
    """
    steps = {(node.step, node.site): None for agent in agents for node in agent.nodes if isinstance(node.step, Work)}
    names = {step.name: None for step, _ in steps}
    explored = {site[:2] for _, site in steps}
    required = [(name, Site(goal.line, 0)) for goal in module.goals for name in goal.names]
    required += [(name, site) for step, site in steps for name in (*step.after, *step.excludes, *step.undoes)]
    reader, patterns = _Reader(module), []
    for function, call in reader.calls.get("work", ()):
        for text, pattern in reader.argument(function, call, "name", 0):
            if escape(text) == pattern or site_of(call)[:2] not in explored:
                names[text] = None
                patterns += [pattern] if pattern.strip("*") else []  # What matches everything would hide a misspelling.
        required += [(name, site_of(call)) for name in _literal_requirements(call)]
    for name, site in required:
        if name not in names and not any(fnmatchcase(name, pattern) for pattern in patterns):
            hint = suggestion(name, names, otherwise="Add that work, or correct the name.")
            raise module.source.error(site, f"A requirement names {name!r}, but no work has that name. {hint}")
    return tuple(names)


class _Reader:
    """Follows a name through constants, and through the parameters of helpers to their calls."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._assigned = {each: {name.id for name in scopes.bindings(each.body)} for each in module.functions.values()}
        self.calls: dict[str, list[tuple[ast.FunctionDef, ast.Call]]] = {}
        for function in module.functions.values():
            for node in ast.walk(function):
                if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
                    self.calls.setdefault(node.func.id, []).append((function, node))

    def argument(self, function: ast.FunctionDef, call: ast.Call, name: str, position: int) -> Iterator[_Reading]:
        for node in [*call.args[position : position + 1], *(each.value for each in call.keywords if each.arg == name)]:
            yield from self._read(function, node)

    def _read(self, function: ast.FunctionDef, node: ast.expr) -> Iterator[_Reading]:
        parameters, module = scopes.parameters(function), self._module
        match node:
            case ast.Constant(str(text)):
                yield _Reading(text, escape(text))
            case ast.IfExp(_, body, otherwise):
                yield from self._read(function, body)
                yield from self._read(function, otherwise)
            case ast.JoinedStr(parts):
                read = [next(self._read(function, part)) for part in parts]
                yield _Reading("".join(each.text for each in read), "".join(each.pattern for each in read))
            case ast.Name(name) if name in self._assigned[function]:
                yield _Reading(f"{{{name}}}", "*")
            case ast.Name(name) if name in parameters:
                for caller, call in self.calls.get(function.name, ()):
                    yield from self.argument(caller, call, name, parameters.index(name))
            case ast.Name(name) if isinstance(value := module.values.get(name), str):
                yield _Reading(value, escape(value))
            case _:
                yield _Reading(f"{{{ast.unparse(node.value if isinstance(node, ast.FormattedValue) else node)}}}", "*")


def _literal_requirements(call: ast.Call) -> Iterator[str]:
    for keyword in call.keywords:
        if keyword.arg in ("after", "excludes", "undoes") and isinstance(keyword.value, ast.List | ast.Tuple):
            for item in keyword.value.elts:
                if isinstance(item, ast.Constant) and isinstance(item.value, str):
                    yield item.value
