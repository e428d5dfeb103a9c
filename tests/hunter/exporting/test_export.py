"""`export --to test`, as a maintainer gets it: the test fails on the bug, and passes on a fix."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hunter.systems import Script, system_of
from support import ROOT, cli, edit, outside, program

from counterpoint import CounterpointError, export_test
from counterpoint.hunter.adapter.project import new_adapter
from counterpoint.hunter.adapter.rust.building import cargo_environment
from counterpoint.hunter.exporting import tests
from counterpoint.hunter.exporting.sources import check_for
from counterpoint.hunter.exporting.texts import commented, quoted
from counterpoint.hunter.simulator.cluster import Signature
from counterpoint.hunter.simulator.recipes import recipe_of
from counterpoint.hunter.simulator.replay import finish
from counterpoint.hunter.simulator.steps import Config
from counterpoint.hunter.stored import stamp
from counterpoint.hunter.targets import resolve

# Builds wait for each other.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), pytest.mark.usefixtures("in_empty_folder")]

SAMPLES = ROOT / "tests" / "promises" / "samples"
WITHOUT_COUNTERPOINT = "raise ImportError('Counterpoint is not installed')"


def stored(script, target, *, heals=False, name="finding"):
    """The first violation of a script, as a finding's file."""
    system, example = script.execution.system, next(iter(finish(script.execution, heals=heals).examples().values()))
    head = {"name": name, "target": target, "pack": system.pack.name, "evidence": "replayed"}
    head |= {"invariant": example.violation.signature.invariant, "recipe": recipe_of(system, example)}
    Path("finding.json").write_text(json.dumps(stamp("finding", 2) | head))
    system.driver.close()
    return example.violation


def run(test, folder=".", **environment):
    """Whether the exported test passes in its own runner, and what that says."""
    command = test.command
    if command[0] == "pytest":
        Path("blocked/counterpoint").mkdir(parents=True, exist_ok=True)
        Path("blocked/counterpoint/__init__.py").write_text(WITHOUT_COUNTERPOINT)
        command = (sys.executable, "-B", "-m", *command, "-p", "no:cacheprovider")
        environment |= {"PYTHONPATH": str(Path("blocked").resolve()), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    environment = os.environ | environment | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return done.returncode == 0, done.stdout + done.stderr


def copy_source(target):
    shutil.copytree(resolve(target).source, "checkout", copy_function=shutil.copyfile)
    for folder, _, _ in os.walk("checkout"):
        Path(folder).chmod(0o755)


def checkout(target, test):
    copy_source(target)
    shutil.move(test.folder, "checkout")


def test_pysyncobj_fails_in_a_checkout_until_its_next_release_is_put_there():
    old, new = "pysyncobj@0.3.15", "pysyncobj@0.3.16"
    outside("PySyncObj, from the package index")
    done = cli("export", SAMPLES / "finding-replayed-1.json", "--to", "test", "--json")
    assert done.exit_code == 0, done.output
    shown = json.loads(done.output)
    test = tests.ExportedTest(**shown | {"folder": Path(shown["folder"])})
    assert (
        test.failure
        == f"one_leader_per_term: {json.loads((SAMPLES / 'finding-replayed-1.json').read_text())['summary']}"
    )
    checkout(old, test)
    passed, said = run(test, "checkout")
    assert not passed and test.failure in said
    shutil.copytree(resolve(new).source / "pysyncobj", "checkout/pysyncobj", dirs_exist_ok=True)
    assert run(test, "checkout")[0]


def toy(right, wrong):
    """The Python template with a planted bug, after n0 was elected."""
    new_adapter("toy", language="python")
    edit("toy/toyraft.py", right, wrong)
    script = Script(system_of("toy"), Config(3, {}))
    script.do("timer", 0, name="election")
    script.deliver()
    return script


@pytest.fixture
def own_toy(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield toy
    del sys.modules["toyraft"]


def test_a_stall_ends_with_a_fix_that_sends_other_messages(own_toy):
    right = "    def receive(self, sender, message):\n"
    wrong = f'{right}        if message[0] == "append_reply":\n            return\n'
    violation = stored(own_toy(right, wrong), "toy", heals=True)
    test = export_test("finding.json")
    assert test.failure.startswith(f"progress.stalled: {violation.summary.partition(',')[0]}, in ")
    assert not run(test)[0]
    Path("toy/toyraft.py").write_text(
        Path("toy/toyraft.py").read_text().replace(wrong, right).replace("vote_reply", "yes")
    )
    passed, said = run(test)
    assert passed, said


def test_a_panic_is_exported_with_its_words_as_text(own_toy):
    hostile = '"""\n*/ $steps \\ \u202e import os'
    right = "    def receive(self, sender, message):\n"
    wrong = f'{right}        if message[0] == "append":\n            raise KeyError({hostile!r})\n'
    stored(own_toy(right, wrong), "toy", name=f"../{hostile}")
    test = export_test("finding.json", out="new/folder")
    assert test.folder == Path("new/folder/counterpoint_steps_import_os")
    assert test.failure.startswith("no_panic: n1 panicked at toyraft.py:")
    edit("toy/toyraft.py", wrong, right)
    assert run(test, "new/folder")[0]
    assert all(line.startswith("// ") and line.isprintable() for line in commented([hostile * 20], "//"))
    assert quoted(hostile).isprintable() and json.loads(quoted('a"\\é')) == 'a"\\é'


def test_what_would_prove_nothing_is_refused_and_nothing_is_written(own_toy, monkeypatch):
    right = "    def receive(self, sender, message):\n"
    wrong = f'{right}        if message[0] == "append":\n            raise KeyError\n'
    stored(own_toy(right, wrong), "toy")
    Path("counterpoint_finding").mkdir()
    with pytest.raises(CounterpointError, match="already there"):
        export_test("finding.json")
    Path("counterpoint_finding").rmdir()
    before = sorted(Path().iterdir())
    assert cli("export", "finding.json", "--to", "test", "--crashes", "1").exit_code == 2
    with monkeypatch.context() as patch:
        patch.setattr(tests, "run_tool", lambda command, **_: subprocess.CompletedProcess(command, 0, "", ""))
        with pytest.raises(CounterpointError, match="its test passes"):
            export_test("finding.json")
    edit("toy/adapter.py", "import toyraft\n", "import toyraft\nfrom counterpoint import hunt\n")
    with pytest.raises(CounterpointError, match=r"(?s)another reason.*hunt"):
        export_test("finding.json")
    edit("toy/toyraft.py", wrong, right)
    with pytest.raises(CounterpointError, match="does not come again"):
        export_test("finding.json")
    assert sorted(Path().iterdir()) == before


def test_a_database_a_native_test_and_an_invariant_from_elsewhere_are_refused():
    done = cli("export", SAMPLES / "finding-replayed-1.json", "--to", "test", "--target", "sqlite:///db")
    assert done.exit_code == 2 and "There is no test runner" in done.output
    done = cli("export", SAMPLES / "finding-tested-2.json", "--to", "test", "--target", ".")
    assert done.exit_code == 2 and "is a test already" in done.output
    assert check_for("raft", Signature("agreement", "differs")) and check_for("locks", Signature("no_panic", "any"))
    assert not check_for("locks", Signature("agreement", "differs"))


def test_etcd_raft_fails_in_a_checkout_until_a_lone_voter_waits_for_its_first_commit():
    program("go")
    test = export_test(SAMPLES / "finding-replayed-1-etcd.json")
    assert test.failure.startswith("linearizable.stale_read: read 15 at n0 saw nothing")
    checkout("etcd-raft@v3.7.0", test)
    edit("checkout/raft.go", "if r.trk.IsSingleton() {", "if r.trk.IsSingleton() && r.committedEntryInCurrentTerm() {")
    passed, said = run(test, "checkout")
    assert passed, said


def test_a_joint_change_that_never_ends_fails_until_the_leader_leaves_it():
    program("go")
    copy_source("etcd-raft@v3.7.0")
    right, wrong = "if r.trk.Config.AutoLeave &&", "if false && r.trk.Config.AutoLeave &&"
    edit("checkout/raft.go", right, wrong)
    target = "etcd-raft@./checkout"
    script = Script(system_of(target), Config(4, {"spares": 1, "change": "joint"}))
    script.do("timer", 0, name="election")
    script.deliver()
    script.do("swap", 0, peer=3, old_peer=2)
    violation = stored(script, target, heals=True)
    test = export_test("finding.json", target=target, out="checkout")
    problem = "n0, n1, n3 never finished a change of members"
    assert violation.summary.startswith(problem) and test.failure.startswith(f"progress.unfinished_change: {problem}")
    edit("checkout/raft.go", wrong, right)
    passed, said = run(test, "checkout")
    assert passed, said


def test_a_library_in_go_with_goroutines_fails_until_it_is_fixed():
    program("go")
    Path("go.mod").write_text("module example.com/mine\n\ngo 1.26\n")
    new_adapter("sim", language="go")
    right, wrong = "if err := r.host.Save(state); err != nil {", "if err := r.host.Save(state[:0]); err != nil {"
    edit("sim/toyraft/toyraft.go", right, wrong)
    script = Script(system_of("sim"), Config(3, {}))
    script.do("advance_clock", 0, seconds=2)
    script.do("crash", 0)
    script.do("restart", 0)
    violation = stored(script, "sim")
    test = export_test("finding.json")
    assert test.failure == f"term_monotonic.forgotten: {violation.summary}"
    edit("sim/toyraft/toyraft.go", wrong, right)
    passed, said = run(test)
    assert passed, said
    edit("sim/toyraft/toyraft.go", right, wrong)
    assert test.failure in run(test)[1], "Go has cached the pass."
    assert Path("go.mod").read_text() == "module example.com/mine\n\ngo 1.26\n"


def test_a_library_in_rust_with_tasks_fails_until_it_is_fixed():
    program("cargo")
    new_adapter("sim", language="rust")
    right, wrong = "let length = self.extend(|_| vec![command]).await;", "let length = vec![0][command as usize];"
    edit("sim/toy/src/lib.rs", right, wrong)
    script = Script(system_of("sim"), Config(3, {}))
    script.do("write", 0, key="x")
    violation = stored(script, "sim")
    test = export_test("finding.json")
    assert test.failure == f"no_panic: {violation.summary}"
    edit("sim/toy/src/lib.rs", wrong, right)
    passed, said = run(test, **cargo_environment())
    assert passed, said
