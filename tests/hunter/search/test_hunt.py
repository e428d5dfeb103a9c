"""`hunt` and `replay` as users run them, on the manual's adapter."""

import json
import os
import re
import signal
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from hunter.reported import agreed, outline
from hunter.systems import never, system_of
from services import eventually
from support import COUNTERPOINT, cli

from counterpoint import hunt, replay
from counterpoint.errors import CounterpointError
from counterpoint.hunter.packs import load_pack
from counterpoint.hunter.search.determinism import replay_difference
from counterpoint.hunter.targets import resolve

CHILD = Path(__file__).parents[1] / "child_adapter.py"


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state and not state.startswith("Z")


@pytest.fixture
def pids(tmp_path, monkeypatch):
    """Where the child adapter lists itself, its worker and a process of its own. None may outlive the test."""
    (folder := tmp_path / "pids").mkdir()
    monkeypatch.setenv("CHILD_PIDS", str(folder))
    monkeypatch.chdir(tmp_path)
    yield folder
    assert list(folder.iterdir())
    eventually(lambda: not any(is_running(path.name) for path in folder.iterdir()))


def test_a_sound_library_gives_no_finding_and_says_what_was_covered(adapter):
    assert cli("hunt", adapter, "--self-test", "--set", "nodes=3").exit_code == 0
    done = cli("hunt", adapter, "--runs-max", 40, "--jobs", 1)
    assert done.exit_code == 0, done.output
    assert re.search(r"no finding.*Covered: [1-9][\d,]* elections, [1-9][\d,]* commits, 0 snapshots", done.stdout, re.S)
    assert "Not checked, since the adapter observes too little: one_vote_per_term" in done.stdout


def test_a_bug_is_shrunk_reported_and_replayed(hunted, monkeypatch, page):
    report = agreed("out")
    (finding,) = (each for each in report["findings"] if each["invariant"] == "one_leader_per_term")
    assert (finding["grade"], finding["evidence"], finding["steps"]) == ("harm", "replayed", 8)
    assert any(each["grade"] == "harm" for each in finding["also"])
    file = Path(finding["file"])
    assert "| 8 |" in file.with_suffix(".md").read_text()
    page.goto(file.with_suffix(".html").absolute().as_uri())
    assert (page.locator(".step").count(), page.locator(".arrow").count()) == (8, 4)
    again = cli("replay", file)
    assert (again.exit_code, "were both elected in term 1" in again.stdout) == (1, True)
    assert replay(file, target=CHILD).reproduced
    monkeypatch.delenv("MYLIB_BUG")
    assert cli("replay", file).exit_code == 0


@pytest.mark.slow
def test_an_exception_in_the_library_is_a_finding_and_one_in_the_adapter_is_not(adapter, monkeypatch):
    monkeypatch.setenv("MYLIB_BUG", "panics")
    (finding,) = hunt(adapter, runs_max=80, jobs=1).findings
    assert (finding.invariant, finding.grade, Path(finding.place.path).name) == ("no_panic", "harm", "mylib.py")
    Path(adapter).write_text(Path(adapter).read_text().replace(".receive(sender, body)", ".receive(sender, bodi)"))
    done = cli("hunt", adapter)
    assert (done.exit_code, "NameError" in done.stderr, "no finding" in done.stderr) == (2, True, True)


@pytest.mark.slow
def test_the_findings_do_not_depend_on_the_workers_or_on_losing_one(hunted, pids):
    killed = []

    def kill_a_worker(result):
        workers = [int(path.name) for path in pids.iterdir() if path.read_text() and is_running(path.name)]
        if result.runs and workers and not killed:
            killed.append(os.kill(min(workers), signal.SIGKILL))

    assert outline(hunt(CHILD, runs_max=80, jobs=3, progress=kill_a_worker)) == outline(hunted)
    assert killed


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_hunt_keeps_what_it_found(vote_not_stored, pids, stop):
    directed = ["--scenario", load_pack("raft").patterns / "restart_after_voting.json"]
    with subprocess.Popen(
        [*COUNTERPOINT, "hunt", CHILD, "--jobs", "1", "--budget", "200", "--out", "out", *directed]
    ) as process:
        eventually(lambda: list(Path("out").glob("*.html")), seconds=60)
        process.send_signal(stop)
    assert process.returncode == (-stop if stop == signal.SIGKILL else 130)
    assert replay(next(Path("out").glob("*.html")).with_suffix(".json"), target=CHILD).reproduced


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        pytest.param("hangs", "gave no answer for 3 seconds", marks=pytest.mark.slow),
        ("dies", "out of cheese"),
        ("prints", "printed 'hello"),
        ("errs", "no such peer"),
        ("misaddresses", "does not fit the protocol"),
        ("is_deaf", "never works"),
    ],
)
def test_a_broken_adapter_is_an_error_and_no_finding(pids, monkeypatch, fault, said):
    monkeypatch.setenv("CHILD_FAULT", fault)
    monkeypatch.setenv("COUNTERPOINT_ADAPTER_SECONDS", "3" if fault == "hangs" else "60")
    done = cli("hunt", CHILD, "--jobs", 1)
    assert (done.exit_code, said in done.stderr) == (2, True), done.output
    assert not Path("counterpoint-findings").exists()


@pytest.mark.slow
def test_the_self_test_names_what_is_wrong(monkeypatch):
    monkeypatch.setenv("CHILD_FAULT", "gambles")
    monkeypatch.setenv("CHILD_DESCRIPTION", '{"observes": ["term", "vote"], "faults": []}')
    done = cli("hunt", CHILD, "--self-test", "--json", "--set", "nodes=3")
    failed = [name for name, problem in json.loads(done.stdout)["checks"].items() if problem]
    assert (done.exit_code, failed) == (1, ["is deterministic", "observes what it describes"])


def test_the_self_test_replays_recorded_steps(monkeypatch):
    for fault, is_found in (("", False), ("reads_ahead", True)):
        monkeypatch.setenv("CHILD_FAULT", fault)
        with closing(resolve(str(CHILD)).open()) as driver:
            problem = replay_difference(range(3), system_of(driver), never)
        assert ("does not replay from its steps" in str(problem)) == is_found


@pytest.mark.parametrize(
    ("description", "said"),
    [
        ({"pack": "rafd"}, "Did you mean 'raft'?"),
        ({"version": 3}, "version: Input should be 1 or 2"),
        ({"pack_version": 9}, "needs version 9 of the pack"),
        ({"faults": ["rewrite"]}, "fault 'rewrite', which the pack raft lacks"),
        ({"nodes": [99]}, "nodes[0]"),
    ],
)
def test_a_wrong_description_is_refused(monkeypatch, description, said):
    monkeypatch.setenv("CHILD_DESCRIPTION", json.dumps(description))
    with closing(resolve(str(CHILD)).open()) as driver, pytest.raises(CounterpointError, match=re.escape(said)):
        system_of(driver)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["pysyncob@0.3.11"], "Did you mean 'pysyncobj'?"),
        (["pysyncobj"], "as in pysyncobj@"),
        pytest.param(["pysyncobj@9.9.9"], "pysyncobj 9.9.9 cannot be installed", marks=pytest.mark.slow),
        (["pysyncobj@--help"], "neither a release"),
        (["."], "This is a folder"),
        (["mylib.py"], "stopped with exit code 0"),
        (["my adapter.py", "--set", "colour=red"], "no knob 'colour'"),
        (["my adapter.py", "--set", "nodes=400"], "--set does not fit"),
        (["my adapter.py", "--jobs", "0"], "--jobs must be"),
        (["my adapter.py", "--budget", "nan"], "above 0"),
        (["my adapter.py", "--out", "mylib.py/out"], "cannot be written"),
    ],
)
def test_bad_arguments_get_a_clear_error(adapter, arguments, said):
    done = cli("hunt", *arguments)
    assert (done.exit_code, said in done.stderr) == (2, True), done.output
