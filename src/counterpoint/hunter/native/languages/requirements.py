"""What a Python project needs for its tests, read from its files without running any of them."""

import ast
import configparser
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from counterpoint.errors import CounterpointError, Place
from counterpoint.hunter.native.tree import Tree

_GROUPS = ("test", "tests", "testing")
_LISTS = re.compile(r"(tests?/)?((tests?|dev)[-_])?requirements([-_/](tests?|testing|dev|base))?\.txt")
# A name with extras, versions and markers. A path, a URL or an option could make pip build something.
_PLAIN = re.compile(r"[A-Za-z0-9][\w.-]*\s*(\[[\w\s,.-]*\])?[\s(]*([<>=!~]=?=?\s*[\w.*+!]+[\s,)]*)*(;[^@/\\]*)?")
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|lz|lzma)\b", re.IGNORECASE)


def requirements(tree: Tree) -> list[str]:
    project = _pyproject(tree)
    listed = [*_of_pyproject(project), *_of_setup(tree)]
    for path in filter(_LISTS.fullmatch, tree.files):
        listed += [re.sub(r"\s+(#|--hash).*|\s*\\$", "", line) for line in tree.read(path).splitlines()]
    own = _name(str(_table(project, "project").get("name", "")))
    plain = {each.strip() for each in listed if isinstance(each, str) and _PLAIN.fullmatch(each.strip())}
    return sorted({"pytest", *(each for each in plain if _name(each) != own and not _ARCHIVE.search(each))})


def _name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


def _pyproject(tree: Tree) -> dict[str, Any]:
    try:
        return tomllib.loads(tree.read("pyproject.toml"))
    except tomllib.TOMLDecodeError as error:
        raise CounterpointError(f"This is not TOML: {error}. Mend it.", Place("pyproject.toml")) from None


def _table(table: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := table.get(key), dict) else {}


def _of_pyproject(document: dict[str, Any]) -> Iterator[Any]:
    project = _table(document, "project")
    groups = {**_table(project, "optional-dependencies"), **_table(document, "dependency-groups")}
    chosen = [groups[name] for name in _GROUPS if name in groups] or [groups.get("dev")]
    for listed in (project.get("dependencies"), *chosen):
        yield from listed if isinstance(listed, list) else ()


def _of_setup(tree: Tree) -> Iterator[Any]:
    settings = configparser.ConfigParser(interpolation=None)
    with suppress(configparser.Error):
        settings.read_string(tree.read("setup.cfg"))
        yield from settings.get("options", "install_requires", fallback="").splitlines()
    with suppress(SyntaxError, ValueError, RecursionError):
        for node in ast.walk(ast.parse(tree.read("setup.py"))):
            if isinstance(node, ast.keyword) and node.arg in ("install_requires", "tests_require"):
                yield from (each.value for each in getattr(node.value, "elts", ()) if isinstance(each, ast.Constant))
