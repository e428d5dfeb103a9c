"""What the judge needs from a language, and what the languages share."""

import json
import os
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from counterpoint.errors import CounterpointError
from counterpoint.files import cache_folder
from counterpoint.hunter.native.outcomes import Rejected, Run, trimmed
from counterpoint.hunter.native.sandbox import Ended, Job, Limits, Sandbox
from counterpoint.hunter.native.syntax import Grammar
from counterpoint.hunter.native.tree import Tree, read_untrusted

HARNESS = Path(__file__).parent.parent / "harness"
BUILD_LIMITS = Limits(seconds_max=1_800, memory_mb_max=16_384, output_bytes_max=64 << 20, disk_mb_max=32_768)


@dataclass(frozen=True, kw_only=True)
class Bench:
    tree: Tree
    sandbox: Sandbox
    scratch: Path
    limits: Limits
    """For one run of a test."""
    python: Path | None = None


class Runner(ABC):
    name: ClassVar[str]
    grammar: ClassVar[Grammar]
    suffixes: ClassVar[tuple[str, ...]]
    markers: ClassVar[tuple[str, ...]]
    """A repository with one of these at its top is in this language."""
    where: ClassVar[str]
    """Where a test goes, as a phrase."""
    forbidden: ClassVar[Mapping[str, str]]
    """What would let a test forge the record of its run: patterns, and what to call them."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.tree = bench, bench.tree
        self.records = bench.scratch / "records"
        self._base = Job(command=(), folder=bench.tree.root)

    @staticmethod
    @abstractmethod
    def is_test(path: str) -> bool:
        """Whether a new file here would be test code and nothing else."""

    @abstractmethod
    def is_target(self, path: str) -> bool: ...

    @abstractmethod
    def prepare(self) -> bool:
        """Fetch dependencies without running the repository's code, and build it. Return whether it has tests."""

    @abstractmethod
    def home_for(self, name: str, text: str) -> str:
        """Where a test with this file name would go."""

    @abstractmethod
    def tests(self, text: str) -> list[str]: ...

    @abstractmethod
    def build(self, path: str, text: str) -> None:
        """Add the test to the tree. This runs none of the test's code, so it alone may write to the build cache."""

    @abstractmethod
    def run(self, path: str, test: str, environment: Mapping[str, str]) -> Run: ...

    def confined(
        self,
        command: Sequence[str],
        *,
        building: bool,
        environment: Mapping[str, str],
        folder: Path | None = None,
        readable: Sequence[Path] = (),
        caches: Sequence[Path] = (),
    ) -> Ended:
        assert building or not caches, "What one test can write, it can poison for the next."
        job = replace(
            self._base,
            command=command,
            folder=folder or self.tree.root,
            limits=BUILD_LIMITS if building else self.bench.limits,
            environment=environment,
            readable=readable,
            writable=(self.tree.root, self.records),
            caches=caches,
        )
        ended = self.bench.sandbox.run(job)
        ended = ended._replace(output=ended.output.replace(f"{self.tree.root}/", ""))
        doing = "The build" if building else "The test"
        if ended.exceeded == "time":
            message = f"{doing} did not end within {job.limits.seconds_max:g} s. A hang is not a finding: assert it."
            raise Rejected("timeout", message, ended.output)
        if ended.exceeded:
            raise Rejected("over-limit", f"{doing} went over its limit of {ended.exceeded}.", ended.output)
        return ended

    def events(self) -> list[dict[str, Any]]:
        """What the harness has recorded, one JSON object on each line."""
        found = []
        for line in read_untrusted(self.records / "events", bytes_max=64 << 20).splitlines():
            with suppress(ValueError, RecursionError):
                found.append(json.loads(line))
        return [event for event in found if isinstance(event, dict)]

    def relative(self, path: str) -> str:
        return os.path.normpath(path).removeprefix(f"{self.tree.root}/")

    def shared_cache(self, name: str) -> Path:
        """A folder that outlives the repository's copy, if there is anywhere to keep one."""
        folder = (cache_folder() / "native" / name).resolve()
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            (folder := self.bench.scratch / name).mkdir(exist_ok=True)
        return folder


def on_host(command: Sequence[str], folder: Path, *, trouble: str, **environment: str) -> str:
    """Run a toolchain's own command with the user's settings and network. It must run nothing of the repository's."""
    if not shutil.which(command[0]):
        raise CounterpointError(f"This repository needs `{command[0]}`, which is not on the PATH. Install it.")
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, "GIT_TERMINAL_PROMPT": "0", **environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=BUILD_LIMITS.seconds_max,
        )
    except subprocess.TimeoutExpired:
        raise CounterpointError(f"{trouble} `{command[0]}` did not end in time.") from None
    if done.returncode:
        raise CounterpointError(f"{trouble}\n{trimmed(done.stderr)}")
    return done.stdout


def unbuildable(log: str) -> CounterpointError:
    return CounterpointError(f"The repository does not build, before any test is added. Mend that.\n{trimmed(log)}")
