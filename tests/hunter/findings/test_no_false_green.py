"""A hunt or a replay passes only if it tried what it was asked to, and its reports never say more than that."""

import json
import os
import pty
import random
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from hunter.agents.scripts import block, hypothesis, scripted, survey
from hunter.reported import agreed
from hunter.systems import patterns_of
from services import eventually
from support import COUNTERPOINT, ROOT, cli, seeds

from counterpoint import CounterpointError, hunt, hunt_with_model, replay
from counterpoint.hunter.findings.folder import add_findings
from counterpoint.hunter.findings.results import lead_gap
from counterpoint.hunter.packs import load_pack

PLAIN = [{"actions": [{"do": "timeout"}]}]
NEVER = [*PLAIN, {"actions": [{"do": "restart", "node": "down up"}]}]


def scenario(file, phases, name=None):
    head = {"format": "counterpoint-scenario", "version": 1, "pack": "raft", "name": name or file}
    Path(file).write_text(json.dumps(head | {"hypothesis": "It breaks.", "expect": "agreement", "phases": phases}))
    return ["--scenario", file]


@pytest.mark.slow
def test_one_scenario_that_no_run_got_through_makes_the_hunt_inconclusive(adapter):
    words = ["hunt", adapter, "--runs-max", 20, "--jobs", 1, "--out", "out", *scenario("plain", PLAIN)]
    assert (cli(*words).exit_code, agreed("out")["gaps"]) == (0, [])
    done = cli(*words, *scenario("never", NEVER))
    assert (done.exit_code, "inconclusive" in done.stdout, "no finding" in done.stdout) == (3, True, False)
    [gap] = agreed("out")["gaps"]
    assert "scenario never" in gap and "phases[1]" in gap
    assert "Runs stick at phases[1].actions[0]" in done.stdout
    misspelt = [{"actions": [{"do": "write", "args": {"kye": "y"}}]}]
    assert cli(*words, *scenario("misspelt", misspelt)).exit_code == 3
    assert "one name" in cli(*words, *scenario("twin", NEVER, name="plain")).stderr


def test_an_error_in_the_middle_of_a_hunt_is_in_its_reports(adapter):
    def fail(result):
        if result.runs:
            raise CounterpointError("The disk is on fire.")

    with pytest.raises(CounterpointError):
        hunt(adapter, jobs=1, out="out", progress=fail)
    assert agreed("out")["gaps"] == ["The disk is on fire."]


def test_a_replay_has_the_number_of_nodes_that_is_set(hunted):
    assert "n6" in replay(hunted.findings[0].file, knobs={"nodes": 7}).trace.agents


def test_a_replay_that_meets_another_failure_or_takes_no_step_does_not_pass(hunted):
    file = next(each.file for each in hunted.findings if each.steps == 8)
    stored = json.loads(file.read_text())
    file.write_text(json.dumps(stored | {"invariant": "no_panic"}))
    done = cli("replay", file)
    assert (done.exit_code, "Instead one_leader_per_term" in done.stdout, "✓" in done.stdout) == (1, True, False)
    assert [json.loads(cli("replay", file, "--json").stdout)[key] for key in ("reproduced", "passed")] == [False] * 2
    stored["recipe"]["steps"] = [step for step in stored["recipe"]["steps"] if step["do"] == "deliver"]
    file.write_text(json.dumps(stored))
    assert cli("replay", file).exit_code == 3


def test_the_reports_follow_each_finding_and_list_those_of_earlier_hunts(adapter, monkeypatch):
    def compare(result):
        assert [each["name"] for each in agreed("out")["findings"]] == [each.name for each in result.findings]

    monkeypatch.setenv("MYLIB_BUG", "vote_not_stored")
    first = hunt(
        adapter,
        runs_max=5,
        scenarios=[patterns_of("raft")["restart_after_voting"]],
        jobs=1,
        out="out",
        progress=compare,
    )
    monkeypatch.delenv("MYLIB_BUG")
    assert "of earlier hunts" in cli("hunt", adapter, "--runs-max", 10, "--jobs", 1, "--out", "out").stdout
    assert agreed("out")["earlier"] == sorted(str(each.file) for each in first.findings) != []


def test_the_reports_of_a_hunt_by_agents_are_not_green_before_it_ends(adapter):
    def strategy(heard):
        assert "has not finished" in agreed("out")["gaps"][0]
        return hypothesis("one_leader_per_term")

    model = scripted(orchestrator=[survey()], strategy=strategy, testgen=lambda _: block(json.dumps({"phases": NEVER})))
    assert not hunt_with_model(adapter, model=model, out="out", hypotheses_max=1, runs_max=5, jobs=1).is_conclusive
    assert "No hypothesis was tested" in agreed("out")["gaps"][0]


def test_a_hypothesis_of_the_user_that_was_not_tested_is_a_gap(adapter):
    strategy = [hypothesis("agreement"), "DOES NOT APPLY: No."]
    model = scripted(orchestrator=[survey()], strategy=strategy, testgen=[{"phases": PLAIN}])
    result = hunt_with_model(adapter, model=model, hypotheses=["One.", "Two."], hypotheses_max=1, runs_max=1, jobs=1)
    assert (result.tested, result.gaps) == (1, ("Your hypothesis was not tested: Two.",))


@pytest.mark.parametrize("version", [1, 2])
def test_a_finding_that_is_added_to_a_hunts_folder_is_in_its_summaries(hunted, version):
    report = json.loads(Path("out/hunt.json").read_text())
    report |= {"leads": [{"name": "new", "reason": "no-fix"}], "gaps": [lead_gap("new", "no-fix")]}
    report = {key: value for key, value in report.items() if version == 2 or key not in ("leads", "gaps", "earlier")}
    Path("out/hunt.json").write_text(json.dumps(report | {"version": version}))
    for _ in range(2):
        add_findings(Path("out"), [replace(hunted.findings[0], name="new")])
    after = agreed("out")
    assert [each["name"] for each in after["findings"]] == [*(each.name for each in hunted.findings), "new"]
    assert (after["runs"], after["leads"], after["gaps"]) == (hunted.runs, [], [])


def test_a_file_that_no_hunt_wrote_is_left_alone(hunted):
    Path("out/hunt.json").write_text("{}")
    [added] = add_findings(Path("out"), [replace(hunted.findings[0], name="new")])
    assert (Path("out/hunt.json").read_text(), added.file.exists()) == ("{}", True)


@pytest.mark.slow
def test_a_folder_agrees_with_itself_whenever_its_writer_is_killed(tmp_path):
    for seed in seeds(8):
        code = f"from hunter.reported import churn; churn({str(tmp_path)!r})"
        options = {"cwd": ROOT / "tests", "stdout": subprocess.PIPE, "start_new_session": True}
        with subprocess.Popen([sys.executable, "-c", code], **options) as child:
            child.stdout.readline()
            time.sleep(random.Random(seed).uniform(0, 0.1))
            before = set(tmp_path.glob("*.md"))
            while seed % 2 and child.poll() is None and set(tmp_path.glob("*.md")) == before:
                pass  # The worst moment: the first file has been renamed.
            os.killpg(child.pid, signal.SIGKILL)
        agreed(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGHUP])
def test_a_hunt_that_is_stopped_at_any_moment_leaves_true_reports(adapter, vote_not_stored, stop):
    for seed in seeds(3):
        out = Path(f"out{seed}")
        words = [*COUNTERPOINT, "hunt", adapter, "--jobs", "1", "--seed", str(seed), "--out", out]
        words += ["--scenario", load_pack("raft").patterns / "restart_after_voting.json"]
        with subprocess.Popen(words, start_new_session=True) as child:
            eventually(lambda: list(out.glob("*.md" if seed % 3 else "hunt.json")))  # noqa: B023
            time.sleep(random.Random(seed).uniform(0, 0.5) * (seed % 3 != 1))
            os.killpg(child.pid, stop)
        report = agreed(out)
        assert report["gaps"] and (report["findings"] or not seed % 3)
        assert (child.returncode, report["interrupted"]) == ((130, True) if stop == signal.SIGHUP else (-9, False))


@pytest.mark.slow
def test_a_closed_terminal_ends_a_hunt_and_nohup_does_not_let_it(adapter):
    ours, theirs = pty.openpty()
    words = [*COUNTERPOINT, "hunt", adapter, "--jobs", "1", "--out"]
    with subprocess.Popen([*words, "closed"], preexec_fn=lambda: os.login_tty(theirs)):
        os.close(theirs)
        shown = b""
        while b" steps" not in shown:
            shown += os.read(ours, 1_000)
        os.close(ours)
    assert b"Building" in shown and agreed("closed")["stopped"]
    with subprocess.Popen(["nohup", *words, "kept", "--budget", "2"]) as child:
        eventually(Path("kept/hunt.json").exists)
        child.send_signal(signal.SIGHUP)
        assert agreed("kept")["stopped"]  # It was still running.
    assert (child.returncode, agreed("kept")["gaps"]) == (0, [])
