"""A repository that is copied and built once, and then judges any number of tests."""

import posixpath
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from counterpoint.errors import CounterpointError, Place
from counterpoint.files import StrPath, plain_newlines
from counterpoint.hunter.findings import Finding
from counterpoint.hunter.native.checks import Source
from counterpoint.hunter.native.conventions import conventions_for
from counterpoint.hunter.native.evidence import Recipe, finding_of
from counterpoint.hunter.native.languages.go import Go
from counterpoint.hunter.native.languages.python import Python
from counterpoint.hunter.native.languages.runner import Bench, Runner
from counterpoint.hunter.native.languages.rust import Rust
from counterpoint.hunter.native.outcomes import SWITCH, Rejected, Rejection, Run
from counterpoint.hunter.native.sandbox import Limits, Unconfined, find_sandbox
from counterpoint.hunter.native.syntax import Names, code_only, declared
from counterpoint.hunter.native.tree import Tree, remove
from counterpoint.hunter.native.verdict import Case, prove

RUNNERS: dict[str, type[Runner]] = {runner.name: runner for runner in (Go, Rust, Python)}
TEST_BYTES_MAX = 200_000
_FUNCTIONS_MAX = 16
_PATH = re.compile(r"(\w[\w.+-]{0,99}/){0,20}\w[\w.+-]{0,99}", re.ASCII)


def conventions(language: str) -> str:
    """What the author of a test in "go", "rust" or "python" has to know."""
    return conventions_for(language, RUNNERS[language].where)


def _runner_for(source: Path, language: str | None) -> type[Runner]:
    if not source.is_dir():
        raise CounterpointError("There is no such folder. Name the top folder of a repository.", Place(str(source)))
    if Path.home().resolve().is_relative_to(source.resolve()):
        raise CounterpointError("This holds your home, which no test may see. Name one project.", Place(str(source)))
    found = [each for each in RUNNERS.values() if any((source / marker).is_file() for marker in each.markers)]
    if Python not in found and any(source.glob("*.py")) | any(source.glob("tests/test_*.py")):
        found.append(Python)
    if not found:
        message = "This is not a Go, Rust or Python project. Name the folder with go.mod, Cargo.toml or pyproject.toml."
        raise CounterpointError(message, Place(str(source)))
    return next((each for each in found if each.name == language), found[0])


class Repository:
    """Use it in a `with`, and from one thread. It raises `CounterpointError` if no test could be judged here.

    `language` chooses where a folder holds several. `python` is an interpreter that has the project's dependencies.
    `without` is a test that the repository already holds, to be left out of the copy so that it can be judged.
    """

    def __init__(
        self,
        path: StrPath,
        *,
        sandbox: bool = True,
        limits: Limits = Limits(),  # noqa: B008
        language: str | None = None,
        python: StrPath | None = None,
        without: str | None = None,
    ) -> None:
        kind = _runner_for(Path(path), language)
        self.path, self.language, self.conventions = Path(path).resolve(), kind.name, conventions(kind.name)
        self._sandbox = find_sandbox() if sandbox else Unconfined()
        self._scratch = Path(tempfile.mkdtemp(prefix="counterpoint-")).resolve()
        self._declared: dict[str, Names] = {}
        held = [without] if without and kind.is_test(without) and (self.path / without).is_file() else []
        try:
            self._tree = Tree(self.path, self._scratch, without=held)
            chosen = Path(python) if python else None
            bench = Bench(tree=self._tree, sandbox=self._sandbox, scratch=self._scratch, limits=limits, python=chosen)
            self._runner = kind(bench)
            self._runner.records.mkdir()
            if not self._runner.prepare() and not held:
                raise CounterpointError("The repository has no tests, so there is no style to follow. Add one first.")
            self._tree.seal()
        except BaseException as error:
            self.close()
            if isinstance(error, Rejected):
                raise CounterpointError(f"{error} The repository cannot be prepared.", Place(str(path))) from None
            if isinstance(error, CounterpointError) and not error.place:
                raise CounterpointError(error.message, Place(str(path))) from None
            raise
        self.files = self._tree.files
        """Every plain file of the copy, from the top and with `/`."""
        self.sources = frozenset(filter(self._runner.is_target, self.files))
        """Those that count as the target's code."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        remove(self._scratch)

    def home_for(self, name: str, text: str) -> str:
        """The path that a test with this file name and text would have."""
        return self._runner.home_for(name, text)

    def judge(self, path: str, text: str) -> Finding | Rejection:
        """The first finding among the file's tests, or else the rejection that says most."""
        verdicts = self.judge_each(path, text)
        return min(verdicts, key=lambda each: 1 + (each.reason == "passes") if isinstance(each, Rejection) else 0)

    def judge_each(self, path: str, text: str, *, only: str | None = None) -> list[Finding | Rejection]:
        """A verdict for each test function, or one rejection of the whole file. The copy is left as it was."""
        text = plain_newlines(text.encode(errors="replace").decode())
        try:
            functions = self._admit(path, text, only)
            with self._fresh():
                self._runner.build(path, text)
                self._tree.accept()
                if not functions:
                    raise Rejected("not-a-test", "The file has no test function. Only a test that runs is evidence.")
                verdicts = []
                for function in functions:
                    verdicts.append(verdict := self._judge(Recipe(self.language, path, function, text)))
                    if isinstance(verdict, Rejection) and verdict.reason in ("edits-source", "build-failed"):
                        return [verdict]
                return verdicts
        except Rejected as rejected:
            return [replace(rejected.rejection, test=path)]

    def _admit(self, path: str, text: str, only: str | None) -> list[str]:
        runner = self._runner
        if path in self.files:
            raise Rejected("edits-source", f"{path} exists, and a test may only add a file. It must be {runner.where}.")
        if not (_PATH.fullmatch(path) and runner.is_test(path) and self._tree.can_add(path)):
            raise Rejected("not-a-test", f"A test cannot go to {path[:200]!r}. It must be {runner.where}.")
        if len(text.encode()) > TEST_BYTES_MAX or "\0" in text:
            raise Rejected("not-a-test", f"A test is text of at most {TEST_BYTES_MAX:,} bytes. Make it shorter.")
        code = code_only(runner.grammar.parse(text))
        for pattern, what in {**runner.forbidden, "COUNTERPOINT_RECORDS": "the judge's records"}.items():
            if used := re.search(pattern, code):
                message = f"The test uses {what} ({used[0].strip()}), with which it could forge its own result."
                raise Rejected("tampers", f"{message} Leave that out.")
        functions = [name for name in dict.fromkeys(runner.tests(text)) if only in (None, name)]
        if len(functions) > _FUNCTIONS_MAX:
            raise Rejected("not-a-test", f"The file has over {_FUNCTIONS_MAX} tests. Keep those that show a bug.")
        return functions

    @contextmanager
    def _fresh(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._tree.restore()
            self._clear_records()

    def _clear_records(self) -> None:
        remove(self._runner.records)
        self._runner.records.mkdir()

    def _judge(self, recipe: Recipe) -> Finding | Rejection:
        source = Source(self._runner.grammar, recipe.text)
        run = partial(self._run, recipe)
        try:
            proof = prove(Case(path=recipe.path, source=source, target=self.sources, names=self._names, run=run))
        except Rejected as rejected:
            rejection = rejected.rejection
        except RecursionError:
            rejection = Rejection(reason="not-a-test", message="The test is nested too deeply to follow. Simplify it.")
        else:
            return finding_of(proof, recipe, target=str(self.path), sandbox=self._sandbox.name)
        return replace(rejection, test=f"{recipe.path}::{recipe.function}")

    def _run(self, recipe: Recipe, fault: bool) -> Run:
        self._clear_records()
        environment = {SWITCH: str(int(fault)), "COUNTERPOINT_RECORDS": str(self._runner.records)}
        try:
            return self._runner.run(recipe.path, recipe.function, environment)
        except (KeyError, TypeError, ValueError, AttributeError):
            raise Rejected("tampers", "The record of the run is damaged. Write only to temporary folders.") from None
        finally:
            self._sweep()

    def _sweep(self) -> None:
        changed, new = self._tree.sweep()
        if edited := changed + [name for name in new if name.endswith(self._runner.suffixes)]:
            message = f"The test changed {', '.join(edited[:3])[:200]} while it ran. Write only to temporary folders."
            raise Rejected("edits-source", message)

    def _names(self, executed: Collection[str]) -> Names:
        folders, names = {posixpath.dirname(path) for path in executed}, Names()
        for path in self.sources:
            if posixpath.dirname(path) in folders:
                if path not in self._declared:
                    grammar = self._runner.grammar
                    self._declared[path] = declared(grammar, grammar.parse(self._tree.read(path)))
                names = names.joined(self._declared[path])
        return names
