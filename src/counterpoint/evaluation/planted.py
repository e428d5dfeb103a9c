"""The bugs that are planted in an example, and its source as it would read if one of them were an honest mistake."""

import ast
import re
from collections.abc import Collection, Mapping
from copy import copy
from pathlib import Path

from counterpoint.errors import CounterpointError, Place
from counterpoint.files import read_text

_BYTES_MAX = 2_000_000


def planted_in(adapter: Path) -> tuple[str, ...]:
    """Read without running the adapter."""
    for statement in _parse(read_text(adapter, bytes_max=_BYTES_MAX).text, adapter).body:
        match statement:
            case ast.Assign([ast.Name("PLANTED")], ast.Tuple(items)) | ast.AnnAssign(
                ast.Name("PLANTED"), _, ast.Tuple(items)
            ):
                names = [each.value for each in items if isinstance(each, ast.Constant) and isinstance(each.value, str)]
                if names and len(names) == len(items):
                    return tuple(names)
    raise CounterpointError('It lists no planted bugs. Add PLANTED = ("name", ...).', Place(str(adapter)))


def disguised(adapter: Path, bug: str | None) -> tuple[dict[str, str], bool]:
    """The Python files beside the adapter by path, and whether the bug is in them.

    A switch such as `if self.bug == "name"` is replaced by the branch that it takes. Where a dictionary maps the name
    to a subclass, that class's methods replace those of its base. Comments go, and so does any file that would still
    name a planted bug. The copy is for reading: the adapter is what runs.
    """
    names = planted_in(adapter)
    telltale = re.compile(rf"\b({'|'.join(map(re.escape, ('PLANTED', *names)))})\b")
    paths = (path for path in sorted(adapter.parent.rglob("*.py")) if not path.is_symlink() and path.is_file())
    texts = {
        name: read_text(path, bytes_max=_BYTES_MAX).text
        for path in paths
        if not re.search(r"(^|/)\.", name := path.relative_to(adapter.parent).as_posix())
    }

    def shown(chosen: str | None) -> dict[str, str]:
        trees = {
            name: _Settle(names, chosen).visit(_parse(text, adapter.parent / name)) for name, text in texts.items()
        }
        classes = {each.name: each for tree in trees.values() for each in tree.body if isinstance(each, ast.ClassDef)}
        for table in [node for tree in trees.values() for node in ast.walk(tree) if isinstance(node, ast.Dict)]:
            for key, value in zip(table.keys, table.values, strict=True):
                if chosen and isinstance(key, ast.Constant) and key.value == chosen and ast.unparse(value) in classes:
                    _graft(classes[ast.unparse(value)], classes)
        sources = {name: ast.unparse(ast.fix_missing_locations(tree)) + "\n" for name, tree in trees.items()}
        return {name: text for name, text in sources.items() if not telltale.search(text)}

    return (files := shown(bug)), files != shown(None)


class _Settle(ast.NodeTransformer):
    """Decides each comparison with a planted bug's name, and takes out each sentence that speaks of planting."""

    def __init__(self, names: Collection[str], bug: str | None) -> None:
        self._names, self._bug = names, bug

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        match node:
            case ast.Compare(_, [ast.Eq() | ast.NotEq() as sign], [ast.Constant(str(name))]) if name in self._names:
                return ast.Constant((name == self._bug) == isinstance(sign, ast.Eq))
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        decisive = isinstance(node.op, ast.Or)
        if any(_truth(each) is decisive for each in node.values):
            return ast.Constant(decisive)
        rest = [each for each in node.values if _truth(each) is None] or [ast.Constant(not decisive)]
        return ast.BoolOp(node.op, rest) if rest[1:] else rest[0]

    def visit_If(self, node: ast.If | ast.IfExp) -> object:
        self.generic_visit(node)
        return node if (truth := _truth(node.test)) is None else node.body if truth else node.orelse

    visit_IfExp = visit_If

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        if isinstance(node.value, ast.Constant) and isinstance(text := node.value.value, str):
            sentences = re.split(r"(?<=\.)(?=\s)", text)
            node.value.value = "".join(each for each in sentences if not re.search(r"\bplant", each))
        return self.generic_visit(node)


def _truth(node: ast.expr) -> bool | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, bool) else None


def _graft(faulty: ast.ClassDef, classes: Mapping[str, ast.ClassDef]) -> None:
    """A method keeps its base's docstring, as one with an honest mistake would."""
    base = classes.get(ast.unparse(faulty.bases[0])) if faulty.bases else None
    methods = {each.name: each for each in base.body if isinstance(each, ast.FunctionDef)} if base else {}
    for member in faulty.body:
        if isinstance(member, ast.Assign) and (part := classes.get(ast.unparse(member.value))):
            _graft(part, classes)
        elif base and isinstance(member, ast.FunctionDef) and (old := methods.get(member.name)):
            body = "\n".join(map(ast.unparse, member.body[bool(ast.get_docstring(member)) :]))
            if (inherited := f"super().{old.name}(") in body:
                base.body.insert(base.body.index(old) + 1, helper := copy(old))
                helper.name = f"_{old.name}"
            docstring = old.body[: bool(ast.get_docstring(old))]
            old.body = docstring + ast.parse(body.replace(inherited, f"self._{old.name}(")).body


def _parse(text: str, path: Path) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError as error:
        raise CounterpointError(f"This is not Python: {error.msg}.", Place(str(path), error.lineno or 0)) from None
