"""The bugs that are planted in an example, and its source as it would read if one of them were an honest mistake."""

import ast
import re
from collections.abc import Iterator, Mapping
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
    """The Python files beside the adapter by path, and whether the bug can be seen in them.

    A file that names a planted bug is left out. If one of those maps the bug's name to a subclass, that subclass's
    methods replace those of its base, under the base's docstrings. The copy is for reading: the adapter is what runs.
    """
    names = re.compile("|".join(rf"\b{re.escape(name)}\b" for name in planted_in(adapter)))
    paths = (path for path in sorted(adapter.parent.rglob("*.py")) if not path.is_symlink() and path.is_file())
    texts = {
        name: read_text(path, bytes_max=_BYTES_MAX).text
        for path in paths
        if not re.search(r"(^|/)\.", name := path.relative_to(adapter.parent).as_posix())
    }
    shown = {name: text for name, text in texts.items() if not names.search(text)}
    before = dict(shown)
    for name in texts.keys() - shown.keys():
        tree = _parse(texts[name], adapter.parent / name)
        classes = {each.name: each for each in tree.body if isinstance(each, ast.ClassDef)}
        for table in (node for node in ast.walk(tree) if isinstance(node, ast.Dict)):
            for key, value in zip(table.keys, table.values, strict=True):
                if bug and isinstance(key, ast.Constant) and key.value == bug and ast.unparse(value) in classes:
                    for base, method in _overrides(classes[ast.unparse(value)], classes):
                        shown = {path: _grafted(text, base, method) for path, text in shown.items()}
    return shown, shown != before


def _overrides(faulty: ast.ClassDef, classes: Mapping[str, ast.ClassDef]) -> Iterator[tuple[str, ast.FunctionDef]]:
    for member in faulty.body if faulty.bases else ():
        if isinstance(member, ast.FunctionDef):
            yield ast.unparse(faulty.bases[0]), member
        elif isinstance(member, ast.Assign) and (part := classes.get(ast.unparse(member.value))):
            yield from _overrides(part, classes)


def _grafted(text: str, base: str, method: ast.FunctionDef) -> str:
    if f"class {base}" not in text:
        return text
    owners = (each for each in ast.parse(text).body if isinstance(each, ast.ClassDef) and each.name == base)
    members = (member for owner in owners for member in owner.body if isinstance(member, ast.FunctionDef))
    if not (old := next((member for member in members if member.name == method.name), None)):
        return text
    lines, indent = text.split("\n"), " " * (old.col_offset + 4)
    start = old.body[0].end_lineno if ast.get_docstring(old) else old.body[0].lineno - 1
    body = "\n".join(map(ast.unparse, method.body[1:] if ast.get_docstring(method) else method.body))
    new = [indent + line for line in body.replace(f"super().{method.name}(", f"self._{method.name}(").split("\n")]
    if f"super().{method.name}(" in body:
        head = f"{indent[4:]}def _{method.name}({ast.unparse(old.args)}):"
        new += ["", head, *lines[start : old.end_lineno]]
    return "\n".join([*lines[:start], *new, *lines[old.end_lineno :]])


def _parse(text: str, path: Path) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError as error:
        raise CounterpointError(f"This is not Python: {error.msg}.", Place(str(path), error.lineno or 0)) from None
