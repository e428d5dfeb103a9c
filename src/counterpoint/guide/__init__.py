"""The short guide to the language. A model's instructions and the Agent Skill both come from it."""

from importlib.resources import files
from pathlib import Path

from counterpoint.errors import CounterpointError, Place
from counterpoint.files import StrPath, write_atomically

SKILL_NAME = "counterpoint-protocols"
_SKILL_HOMES = (".agents/skills", ".claude/skills")


def page(name: str) -> str:
    return (files(__name__) / f"{name}.md").read_text("utf-8")


def skill() -> str:
    return "\n".join(map(page, ("skill", "topology", "language")))


def install_skills(folder: StrPath = ".", *, force: bool = False) -> list[Path]:
    """Write the Agent Skill where coding agents look for it. A copy that differs is replaced only with `force`."""
    paths, text = [Path(folder, home, SKILL_NAME, "SKILL.md") for home in _SKILL_HOMES], skill()
    for path in paths:
        if path.is_file() and path.read_bytes() != text.encode() and not force:
            raise CounterpointError(
                "This file differs from the skill to install. Add --force to replace it.", Place(str(path))
            )
    for path in paths:
        write_atomically(path, text)
    return paths
