"""What the targets in Go and Rust have in common: their builds, their self-tests and their refusals."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from hunter.systems import invariants, never, search, system_of
from support import cli, program

from counterpoint import CounterpointError
from counterpoint.files import cache_folder
from counterpoint.hunter.adapter import AdapterError
from counterpoint.hunter.search.jobs import replay_stored
from counterpoint.hunter.search.selftest import describe
from counterpoint.hunter.targets import resolve

TOOLS = {"etcd-raft@v3.7.0": "go", "raft-rs@0.7.0": "cargo", "omnipaxos@0.2.4": "cargo", "hbbft@0.1.1": "cargo"}
ETCD, RAFT_RS, _, HBBFT = TOOLS
FALSE_FINDINGS = Path(__file__).parents[1] / "fixtures" / "false_findings"


@pytest.mark.parametrize("target", TOOLS)
def test_the_adapter_passes_its_self_test(target):
    program(TOOLS[target])
    result = cli("hunt", target, "--self-test", *["--set", "nodes=4"] * (target == HBBFT))
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("file", sorted(FALSE_FINDINGS.glob("*.json")), ids=lambda path: path.stem)
def test_a_schedule_that_needs_care_from_the_adapter_breaks_nothing(file):
    finding = json.loads(file.read_text())
    program(TOOLS.get(finding["target"], "go"))
    with closing(resolve(finding["target"]).open()) as driver:
        replayed = replay_stored(finding, system_of(driver), never)
    assert (replayed.example, replayed.others) == (None, ())
    assert replayed.skipped <= 1  # The last may be the delivery of what is no longer sent.


@pytest.mark.parametrize(
    ("target", "knobs", "message"),
    [
        (ETCD, {"MaxInflightMsgs": 0}, "MaxInflightMsgs"),
        (ETCD, {"ready": "soon"}, "ready"),
        (ETCD, {"PreVote": 7}, "PreVote"),
        (RAFT_RS, {"max_inflight_msgs": 0}, "max inflight"),
        (RAFT_RS, {"ready": "soon"}, "soon"),
        (HBBFT, {"encryption": "often"}, "`always`, `alternate`, `never`"),
    ],
)
def test_a_setting_that_cannot_work_is_no_finding(target, knobs, message):
    program(TOOLS[target])
    with closing(resolve(target).open()) as driver, pytest.raises(AdapterError, match=message):
        describe(system_of(driver, **knobs), never)


@pytest.mark.parametrize(
    ("target", "file", "edits", "knobs", "panic"),
    [
        (
            ETCD,
            "raft.go",
            {
                "canVote && r.raftLog.isUpToDate(candLastID)": "canVote",
                "min(pr.Match, r.raftLog.committed)": "r.raftLog.committed",
            },
            {"PreVote": False, "CheckQuorum": False},
            "Panicf",
        ),
        (
            RAFT_RS,
            "src/raft.rs",
            {
                "&& self.raft_log.is_up_to_date(m.index, m.log_term)": "",
                "cmp::min(pr.matched, self.raft_log.committed)": "cmp::max(pr.matched, self.raft_log.committed)",
            },
            {"batch_append": False, "request_snapshot": False, "stop_on_removal": True},
            "fatal!",
        ),
    ],
    ids=["etcd-raft", "raft-rs"],
)
def test_bugs_planted_in_a_copy_are_found(target, file, edits, knobs, panic):
    program(TOOLS[target])
    source, copy = resolve(target).source, cache_folder() / "tests" / f"my {target.replace('@', ' ')}"
    text = (source / file).read_text()
    for right, wrong in edits.items():
        assert text.count(right) == 1
        text = text.replace(right, wrong)
    if not (copy / file).exists() or (copy / file).read_text() != text:  # The copy is kept, and with it its build.
        shutil.copytree(source, copy, copy_function=shutil.copyfile, dirs_exist_ok=True)
        for folder in (copy, *filter(lambda path: path.is_dir(), copy.rglob("*"))):
            folder.chmod(0o755)
        (copy / file).write_text(text)
    with closing(resolve(f"{target.partition('@')[0]}@{copy}").open()) as driver:
        found = search(system_of(driver, nodes=3, spares=0, ready="eager", **knobs), 80)
    assert "leader_completeness" in invariants(found)
    violations = (example.violation for example in found.examples.values())
    name, line = next(each.place for each in violations if "out of range" in each.summary).split(":")
    assert panic in (copy / name).read_text().splitlines()[int(line) - 1]


@pytest.mark.parametrize(
    ("tool", "target", "message"),
    [
        ("go", "etcd-raft@v3.5.0", "from v3.6.0 on"),
        ("go", "etcd-raft@v3.99.0", "cannot be fetched"),
        ("go", "etcd-raft@nowhere", "neither a release"),
        ("cargo", "raft-rs@0.99.0", "cannot be fetched"),
        ("cargo", "raft-rs@nowhere", "neither a release"),
    ],
)
def test_an_unknown_version(tmp_path, monkeypatch, tool, target, message):
    program(tool)
    for name, value in {"COUNTERPOINT_CACHE_DIR": str(tmp_path), "GOPROXY": "off", "CARGO_NET_OFFLINE": "true"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(CounterpointError, match=message):
        resolve(target)


def test_a_checkout_of_another_crate(tmp_path):
    (tmp_path / "Cargo.toml").write_text('[package]\nname = "paxos"\n')
    with pytest.raises(CounterpointError, match="The crate raft is not here"):
        resolve(f"raft-rs@{tmp_path}")


@pytest.mark.parametrize(("target", "message"), [(ETCD, "`go`.*Install Go"), (RAFT_RS, "`cargo`.*Install Rust")])
def test_a_missing_toolchain(tmp_path, monkeypatch, target, message):
    monkeypatch.setenv("COUNTERPOINT_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CounterpointError, match=f"needs {message}"):
        resolve(target)
