"""The five published bugs of PySyncObj, found in the releases that have them and not in those that fixed them."""

import json
from functools import partial

import pytest
from support import ROOT, outside

from counterpoint import self_test
from counterpoint.hunter.scenarios.loading import patterns_for
from counterpoint.hunter.search.batches import Batch
from counterpoint.hunter.search.hunting import PATTERN_SHARE
from counterpoint.hunter.search.jobs import Confirm, Shrink, replay_stored
from counterpoint.hunter.search.selftest import describe
from counterpoint.hunter.targets import resolve
from counterpoint.hunter.workers.parent import Workers

PUBLISHED = {
    ("0.3.11", "0.3.12"): [
        "commit_rule.older_term",
        "commit_monotonic.falls",
        "next_above_match.left_behind",
        "match_monotonic",
    ],
    ("0.3.15", "0.3.16"): ["one_leader_per_term"],
}
PLAIN = {
    "nodes": 3,
    "dynamicMembershipChange": False,
    "appendEntriesBatchSizeBytes": 65_536,
    "logCompactionMinEntries": 5_000,
    "logCompactionMinTime": 300,
    "last_node": "member",
    "inputs_per_tick": 1,
}
"""These keep out the release's other bugs, which would only take time."""


@pytest.fixture(autouse=True)
def package_index():
    outside("PySyncObj, from the package index")


@pytest.mark.parametrize(("buggy", "fixed"), PUBLISHED)
def test_the_published_bugs(buggy, fixed):
    """The jobs of a hunt, but only these bugs are shrunk."""
    with Workers(resolve(f"pysyncobj@{buggy}", PLAIN)) as old, Workers(resolve(f"pysyncobj@{fixed}")) as new:
        scenarios = tuple(patterns_for(old.perform(describe)))
        batches = (old.perform(Batch(0, range(at, at + 40), scenarios, PATTERN_SHARE)) for at in range(0, 800, 40))
        found = list(next(batches).examples.values())
        for signature in PUBLISHED[buggy, fixed]:
            while not (starts := [each for each in found if str(each.violation.signature) == signature]):
                found += next(batches).examples.values()
            shrunk = old.perform(Shrink(min(starts, key=lambda each: each.length)))[0]
            assert old.perform(Confirm(shrunk)).example
            again = new.perform(Confirm(shrunk))
            assert not again.example and again.skipped < shrunk.length


def test_a_race_that_only_lock_step_decides_the_same_way_for_ever_is_no_stall():
    """n0 has dropped n2, and so catches up only under n1. In lock step n2 overtakes each election of n1."""
    finding = json.loads((ROOT / "tests/hunter/fixtures/lock_step.json").read_text())
    with Workers(resolve("pysyncobj@0.3.17")) as workers:
        stall = workers.perform(partial(replay_stored, finding)).example
        assert stall and workers.perform(Shrink(stall, is_new=True)) == []


def test_the_adapter_passes_its_self_test():
    assert [check.problem for check in self_test("pysyncobj@0.3.17").checks] == [None] * 4


@pytest.mark.parametrize(
    ("release", "setup"),
    [("0.3.11", {"useFork": True, "own_serializer": False}), ("0.3.17", {"own_serializer": True})],
)
def test_snapshots_are_sent_and_a_read_only_node_answers(release, setup):
    knobs = {"nodes": 3, "last_node": "read_only", "logCompactionMinEntries": 4, "logCompactionSplit": False}
    with Workers(resolve(f"pysyncobj@{release}", PLAIN | knobs | setup)) as workers:
        found = workers.perform(Batch(0, range(25), (), 0.0))
    assert found.counts.coverage["snapshots"]
    assert not [each for each in found.examples if each.signature.how.endswith("unanswered")]
