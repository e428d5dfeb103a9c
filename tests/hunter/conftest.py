import re
import shutil
import sys
import venv
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path

import pytest
from hunter.native.claims import FIXTURES
from hunter.systems import system_of
from support import ROOT, missing, program

from counterpoint import CounterpointError, Finding, hunt
from counterpoint.hunter.native import verdict
from counterpoint.hunter.native.fixes import trial
from counterpoint.hunter.native.repository import Repository
from counterpoint.hunter.native.sandbox.jobs import Limits
from counterpoint.hunter.native.sandbox.kinds import Bubblewrap, find_sandbox

TOOLS = {"go": "go", "lock": "go", "rust": "cargo"}


def install_adapter(folder, monkeypatch):
    manual = (ROOT / "src" / "counterpoint" / "guide" / "adapters.md").read_text()
    (folder / "my adapter.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    shutil.copy(Path(__file__).with_name("mylib.py"), folder)
    monkeypatch.chdir(folder)
    return "my adapter.py"


@pytest.fixture
def adapter(tmp_path, monkeypatch):
    """The adapter of the manual, beside its library, in the current folder."""
    return install_adapter(tmp_path, monkeypatch)


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def vote_not_stored(monkeypatch):
    monkeypatch.setenv("MYLIB_BUG", "vote_not_stored")


@pytest.fixture(scope="session")
def shared_hunt(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MYLIB_BUG", "vote_not_stored")
        adapter = install_adapter(folder := tmp_path_factory.mktemp("hunt"), patch)
        return hunt(adapter, runs_max=80, jobs=1, out="out"), folder


@pytest.fixture
def hunted(shared_hunt, adapter, vote_not_stored):
    """The result of a hunt that found the bug `vote_not_stored`, with its reports in `out`."""
    shutil.copytree(shared_hunt[1] / "out", "out")
    return shared_hunt[0]


@pytest.fixture(scope="session")
def bubblewrap():
    program("bwrap")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shutil, "which", lambda name, which=shutil.which: which(name) if name == "bwrap" else None)
        try:
            sandbox = find_sandbox()
        except CounterpointError:
            missing("user namespaces, for bubblewrap")
    assert isinstance(sandbox, Bubblewrap)
    return sandbox


@pytest.fixture(scope="session")
def fixture(bubblewrap):
    """The folder of a fixture, and the test that lies in it."""

    def find(name):
        if name in TOOLS:
            program(TOOLS[name])
        return FIXTURES / name, next(path for path in (FIXTURES / name).glob("*.*") if path.name != "fix.patch")

    return find


@pytest.fixture(scope="session")
def opened(bubblewrap):
    """Each repository is opened once, so every test also shows that those before it left nothing behind."""
    with ExitStack() as stack:
        yield cache(lambda path: stack.enter_context(Repository(path, limits=Limits(output_bytes_max=200_000))))


@pytest.fixture(scope="session")
def own_python(bubblewrap, tmp_path_factory):
    """A virtual environment with pytest and xdist. Ours has plugins that take seconds to load."""
    venv.create(folder := tmp_path_factory.mktemp("venv"), symlinks=True)
    site = next(folder.glob("lib/*/site-packages"))
    for name in ("pytest", "pytest-xdist", "execnet", "pluggy", "iniconfig", "packaging", "pygments"):
        for top in {file.parts[0] for file in metadata.files(name)} - {"..", "__pycache__"}:
            source = metadata.distribution(name).locate_file(top)
            (shutil.copytree if source.is_dir() else shutil.copy2)(source, site / top)
    return folder / "bin" / "python"


@pytest.fixture
def single_runs(monkeypatch):
    """The judge runs a test once in place of three times, where the repetition is not what is being tested."""
    monkeypatch.setattr(verdict, "RUNS", 1)
    monkeypatch.setattr(trial, "RUNS", 1)


@pytest.fixture(scope="session")
def verdicts():
    return {}


@pytest.fixture
def shared_verdicts(verdicts, single_runs, monkeypatch):
    """The real judge decides each question on each repository's content once, for all tests that use this."""

    def share(name, decide):
        def shared(self, *arguments, **options):
            content = tuple((path, self._tree.read(path)) for path in self._tree.files)
            key = (name, content, self.package, tuple(str(each).strip() for each in arguments), repr(options))
            if key not in verdicts:
                verdicts[key] = decide(self, *arguments, **options)
            found = verdicts[key]
            return replace(found, target=str(self.path)) if isinstance(found, Finding) else found

        monkeypatch.setattr(Repository, name, shared)

    for name in ("survey", "judge_each", "try_fix", "passes_with"):
        share(name, getattr(Repository, name))


@pytest.fixture
def system(adapter, monkeypatch):
    """The manual's adapter in this process. Its library reads `MYLIB_BUG` when it is imported."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "mylib", raising=False)
    yield system_of(adapter)
    del sys.modules["mylib"]
