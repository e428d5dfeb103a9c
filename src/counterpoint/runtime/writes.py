"""Locks that bind: who may write which file."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from unicodedata import normalize

from counterpoint.files import StrPath
from counterpoint.runtime.monitor import Monitor

_ALTERNATIVES_MAX = 1_000


def objection_to_write(monitor: Monitor, agent: str, path: StrPath, workdir: StrPath) -> str | None:
    """Why an agent may not write a file now, or `None`. A file under several locks needs them all."""
    semantics, number = monitor.semantics, monitor.number_of(agent)
    if semantics.has_crashed(monitor.state, number):
        return f"{agent} counts as crashed, and may write nothing."
    if not str(path).isprintable():
        return f"{str(path)[:200]!r} is not a usable path."
    # A link neither hides a locked file nor frees a locked name.
    spellings = [(resolve(Path(workdir, path)), resolve(workdir)) for resolve in (os.path.abspath, os.path.realpath)]
    for at, lock in enumerate(monitor.protocol.resources):
        globs = (
            (target, root, each) for target, root in spellings for glob in lock.files for each in _alternatives(glob)
        )
        covered = any(_covers(_parts(each), _parts(_seen_from(root, target, each))) for target, root, each in globs)
        if covered and at not in semantics.node(monitor.state, number).held:
            agents = enumerate(monitor.protocol.agents)
            holder = next((each.name for n, each in agents if at in semantics.node(monitor.state, n).held), "nobody")
            return f"{agent} may not write {path} without the lock {lock.name}, which {holder} holds."
    return None


def _alternatives(glob: str) -> list[str]:
    """`*.{py,js}` stands for two globs. A leading `/` may mean the root or the work folder, so it gets both."""
    found = [glob]
    for each in found:  # The list grows as braces are opened.
        if len(found) < _ALTERNATIVES_MAX and (braces := re.search(r"\{([^{}]*,[^{}]*)\}", each)):
            found += [each[: braces.start()] + option + each[braces.end() :] for option in braces[1].split(",")]
    return [*found, *(each.lstrip("/") for each in found if each.startswith("/"))]


def _seen_from(root: str, target: str, glob: str) -> str:
    return target if Path(glob).is_absolute() else os.path.relpath(target, root)


def _parts(path: str) -> list[str]:
    """Case and accents are folded, since on some file systems they name the same file."""
    return [part for part in re.split(r"[/\\]", normalize("NFC", path).casefold()) if part not in ("", ".")]


def _covers(glob: list[str], path: list[str]) -> bool:
    """`*` stays within a name, `**` spans folders, and a glob that names a folder covers all that is in it."""
    if path[:1] == [".."] and glob[:1] != [".."]:
        return False
    starts = {0}
    for pattern in glob:
        if pattern == "**":
            starts = set(range(min(starts, default=len(path) + 1), len(path) + 1))
        else:
            starts = {
                at + 1 for at in starts if at < len(path) and (path[at] == pattern or fnmatchcase(path[at], pattern))
            }
    return bool(starts)
