"""Keep a corpus in a folder, so that the next hunt goes on where this one has stopped."""

import json
import os
from hashlib import sha256
from pathlib import Path
from typing import Any

from pydantic import BaseModel, NonNegativeInt, ValidationError

from counterpoint.errors import CounterpointError, Place
from counterpoint.files import os_errors, write_atomically
from counterpoint.hunter.adapter import Description
from counterpoint.hunter.findings.baseline import library_of
from counterpoint.hunter.search.corpus import Corpus, Start, packed
from counterpoint.hunter.simulator.steps import Config, Schedule, Step
from counterpoint.hunter.stored import first_problem, read_stored, stamp

_NAME, _VERSION, _BYTES_MAX = "corpus.json", 1, 500_000_000


class _Run(BaseModel, extra="forbid"):
    config: Config
    steps: tuple[Step, ...]
    starts: list[tuple[int, NonNegativeInt, NonNegativeInt, NonNegativeInt, str]]
    """For each situation: its number, how often it was visited, the length of its start, its node, and what waits."""


class _Content(BaseModel, extra="forbid"):
    target: str
    pack: str
    faults: list[str]
    runs: NonNegativeInt
    schedules: list[_Run]


def read_corpus(folder: Path, target: str, description: Description) -> Corpus:
    """An empty one if the folder has none. Starts that the target would not draw today are left out."""
    corpus, path = Corpus(), folder / _NAME
    with os_errors("The corpus needs a folder", folder):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(path):
        return corpus
    data = read_stored(path, "corpus", version_max=_VERSION, bytes_max=_BYTES_MAX)
    try:
        content = _Content.model_validate(data.get("content"))
    except ValidationError as error:
        raise _damaged(path, first_problem(error)) from None
    if data.get("checksum") != _checksum(data["content"]):
        raise _damaged(path, "Its checksum does not fit.")
    if (library_of(content.target), content.pack) != (library_of(target), description.pack):
        message = f"This is the corpus of {content.target}, not of {target}. Give each library a folder of its own."
        raise CounterpointError(message, Place(str(path)))
    corpus.runs = content.runs
    for run in content.schedules:
        knobs = {name: run.config.knobs.get(name, values[0]) for name, values in description.knobs.items()}
        is_drawn = run.config.nodes in description.nodes and all(knobs[k] in v for k, v in description.knobs.items())
        if is_drawn and (not run.config.faulty or description.faults.issuperset(content.faults)):
            schedule = packed(Schedule(run.config._replace(knobs=knobs), run.steps))
            for situation, visits, length, node, waiting in run.starts:
                corpus.visit(situation, visits, Start(schedule, length, node, waiting))
    return corpus


def write_corpus(folder: Path, corpus: Corpus, target: str, description: Description) -> None:
    by_run: dict[bytes, list[tuple[int, int, int, int, str]]] = {}
    for situation, visits, start in corpus.entries():
        by_run.setdefault(start.packed, []).append((situation, visits, start.length, start.node, start.waiting))
    schedules = []
    for schedule, starts in by_run.items():
        config, steps = Start(schedule, max(length for _, _, length, _, _ in starts), 0).schedule()
        schedules.append({"config": config, "steps": steps, "starts": starts})
    about = {"target": target, "pack": description.pack, "faults": sorted(description.faults), "runs": corpus.runs}
    content = about | {"schedules": schedules}
    stored = stamp("corpus", _VERSION) | {"checksum": _checksum(content), "content": content}
    with os_errors("The corpus cannot be written", folder / _NAME):
        write_atomically(folder / _NAME, _compact(stored) + "\n")


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def _checksum(content: Any) -> str:
    return sha256(_compact(content).encode()).hexdigest()


def _damaged(path: Path, problem: str) -> CounterpointError:
    return CounterpointError(
        f"The corpus is damaged. {problem} Restore it, or delete it to start anew.", Place(str(path))
    )
