"""`adapter new`, `hunt DIR`, and what the self-test says of an adapter that is not deterministic."""

import json
import re
from pathlib import Path

import pytest
from support import cli, edit, program

from counterpoint import hunt, replay

MANIFEST = "counterpoint-adapter.toml"


pytestmark = pytest.mark.usefixtures("in_empty_folder")


@pytest.mark.slow
def test_a_new_adapter_in_go_passes_and_is_built_against_the_module_around_it():
    program("go")
    Path("go.mod").write_text("module example.com/mine\n\ngo 1.26\n")
    assert cli("adapter", "new", "--language", "go", "sim/adapter").exit_code == 0
    done = cli("hunt", "sim/adapter", "--self-test", "--set", "nodes=3")
    assert done.exit_code == 0, done.output
    assert sorted(map(str, Path().glob("*"))) == ["go.mod", "sim"]
    assert Path("go.mod").read_text() == "module example.com/mine\n\ngo 1.26\n"


@pytest.mark.slow
def test_a_new_adapter_in_python_passes_and_then_blames_the_package_above_it():
    assert cli("adapter", "new", "--language", "python", "my adapter").exit_code == 0
    assert cli("hunt", "my adapter", "--self-test", "--set", "nodes=3").exit_code == 0
    Path("src/mine").mkdir(parents=True)
    Path("my adapter/toyraft.py").rename("src/mine/__init__.py")
    edit("my adapter/adapter.py", "toyraft", "mine")
    edit(f"my adapter/{MANIFEST}", "toyraft", "mine")
    edit(
        "src/mine/__init__.py",
        '            self.send(sender, ("append_reply", self.term, 0))',
        "            raise KeyError",
    )
    [finding] = hunt("my adapter", runs_max=20, jobs=1, out="out").findings
    assert (finding.place.path, dict(finding.facts)["Stack"].split()[0]) == ("mine/__init__.py", "receive")
    assert replay(finding.file).reproduced


def test_no_file_is_replaced():
    Path("adapter.py").write_text("mine")
    done = cli("adapter", "new", "--language", "python", ".")
    assert (done.exit_code, "already there" in done.stderr) == (2, True)
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("version = 1", "version = 2", "reads only `version = 1`"),
        ("version = 1", "version", "not TOML"),
        ("library =", "libary =", "Did you mean 'library'?"),
        ('"python"', '["c"]', "one of go, rust, python"),
        ('"toyraft"', "7", "must name the code under test"),
        ('"toyraft"', '"no_such_library"', "is not installed"),
    ],
)
def test_a_wrong_manifest(old, new, said):
    cli("adapter", "new", "--language", "python", "a")
    edit(f"a/{MANIFEST}", old, new)
    done = cli("hunt", "a")
    assert (done.exit_code, said in done.stderr, MANIFEST in done.stderr) == (2, True, True), done.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "step", "cause"),
    [
        (
            "for peer in self.peers:",
            "for peer in R.sample(self.peers, len(self.peers)):",
            "timer election",
            "the order",
        ),
        ('self.propose("no-op")', "self.propose(str(R.random()))", "deliver append_reply", "randomness"),
        ('self.propose("no-op")', 'self.propose(f"at {time.time_ns()}")', "store differs from step", "a real clock"),
        ('self.propose("no-op")', "self.propose(str(next(COUNT)))", "deliver append_reply", "state that outlives"),
    ],
)
def test_the_self_test_names_the_step_at_which_two_runs_part_and_why(old, new, step, cause):
    cli("adapter", "new", "--language", "python", "a")
    edit("a/toyraft.py", old, new)
    edit("a/toyraft.py", "class Node", "import itertools, random as R, time\nCOUNT = itertools.count()\nclass Node")
    problem = json.loads(cli("hunt", "a", "--self-test", "--json", "--set", "nodes=3").stdout)["checks"][
        "is deterministic"
    ]
    assert re.search(rf"part in run 0, at step \d+ .*likely cause is {cause}", problem) and step in problem, problem
