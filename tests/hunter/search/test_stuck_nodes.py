"""A node that spins, blocks, forks or leaks is never a finding. And what a program can ask of the simulator."""

import json
from pathlib import Path

import pytest
from support import cli

from counterpoint import AdapterError, hunt
from counterpoint.hunter.packs import load_pack
from counterpoint.hunter.search.batches import Batch
from counterpoint.hunter.simulator.system import System
from counterpoint.hunter.targets import resolve

CHILD = Path(__file__).parents[1] / "child_adapter.py"


def test_a_run_that_is_overdue_is_abandoned_and_the_others_count(adapter):
    system = System(resolve(str(adapter)).open(), load_pack, {})
    system.driver.is_overdue = True
    counts = Batch(0, range(3), (), 0)(system, lambda: False).counts
    assert (counts.runs, [reason[:25] for reason in counts.abandoned]) == (2, ["A run was far from over w"])


def test_runs_with_a_stuck_node_are_a_gap_and_the_others_go_on(monkeypatch, tmp_path):
    monkeypatch.setenv("CHILD_FAULT", "sticks")
    done = cli("hunt", CHILD, "--runs-max", 10_000, "--jobs", 1, "--out", tmp_path)
    assert (done.exit_code, "A node spins in receive" in done.stdout, "mylib.py:40" in done.stdout) == (3, True, True)
    report = json.loads((tmp_path / "hunt.json").read_text())
    assert (report["findings"], report["abandoned"][0]["runs"]) == ([], 10)
    again = cli("replay", report["abandoned"][0]["file"], "--target", CHILD)
    assert (again.exit_code, "A node spins in receive" in again.stderr) == (2, True), again.output
    tested = cli("hunt", CHILD, "--self-test")
    assert (tested.exit_code, "mylib.py:40" in tested.stderr, "Hunt without" in tested.stderr) == (2, True, True)
    monkeypatch.delenv("CHILD_FAULT")
    assert cli("replay", report["abandoned"][0]["file"], "--target", CHILD).exit_code == 0


@pytest.mark.parametrize(
    ("code", "said"),
    [
        pytest.param("while True: pass", "A node spins in on_vote", marks=pytest.mark.slow),
        pytest.param(
            "import socket; a, b = socket.socketpair()\n        try: a.recv(1)\n        except Exception: 1 / 0",
            "A node waits for a real socket, thread or clock in on_vote",
            marks=pytest.mark.slow,
        ),
        ("os.fork()", "A node forks in on_vote"),
        (
            "import threading as t; [t.Thread(target=t.Event().wait, daemon=True).start() for _ in range(20)]",
            "threads are left from earlier runs",
        ),
    ],
)
def test_a_python_library_that_leaves_the_simulator(adapter, monkeypatch, code, said):
    monkeypatch.setenv("COUNTERPOINT_ADAPTER_SECONDS", "1.5" if " in on_vote" in said and "fork" not in said else "60")
    head = "    def on_vote(self, sender, last_term, length):\n"
    Path("mylib.py").write_text(Path("mylib.py").read_text().replace(head, f"{head}        {code}\n"))
    done = cli("hunt", adapter, "--jobs", 1, "--runs-max", 40)
    assert (done.exit_code, said in done.stderr) == (2, True), done.output


@pytest.mark.slow
@pytest.mark.parametrize(("process", "boots_max"), [("run", 3), ("node", 1)])
def test_a_library_with_globals_gets_new_processes_and_their_coverage_adds_up(monkeypatch, process, boots_max):
    monkeypatch.setenv("CHILD_FAULT", "has_globals")
    monkeypatch.setenv("CHILD_BOOTS_MAX", str(boots_max))
    description = {"version": 2, "nodes": [3], "faults": ["crash"], "coverage": True}
    monkeypatch.setenv("CHILD_DESCRIPTION", json.dumps(description))
    with pytest.raises(AdapterError, match="globals"):
        hunt(CHILD, runs_max=3, jobs=1)
    monkeypatch.setenv("CHILD_DESCRIPTION", json.dumps(description | {"process": process}))
    result = hunt(CHILD, runs_max=3, jobs=1)
    assert (result.runs, result.findings, result.code) == (3, (), (3, 2, ("mylib.py: never",), 3))
