"""The real etcd raft, built from its module."""

from contextlib import closing
from random import Random

import pytest
from hunter.systems import Script, patterns_of, search, settle, system_of
from support import program

from counterpoint import hunt, replay
from counterpoint.hunter.search.episodes import Absence, Episodes, Regrowth
from counterpoint.hunter.search.moves import Moves
from counterpoint.hunter.simulator.healing import heal
from counterpoint.hunter.simulator.replay import finish
from counterpoint.hunter.simulator.steps import Config
from counterpoint.hunter.targets import resolve

OLD, NEW = "etcd-raft@v3.6.0", "etcd-raft@v3.7.0"
RETRIED_READ = patterns_of("raft")["retried_read"]
QUIET = {"any_change": False, "snapshots_overtake": False}  # Away from the release's own bugs.
PLAIN = QUIET | {"nodes": 3, "ready": "eager", "spares": 0, "PreVote": False, "CheckQuorum": False}
PLAIN |= {"followers_tick": False, "batches": False, "upgrading": False, "HeartbeatTick": 1, "leases": False}


@pytest.fixture(scope="module")
def driver():
    program("go")
    with closing(resolve(NEW).open()) as driver:
        yield driver


def test_the_stale_read_is_in_one_release_and_not_in_the_next(driver, tmp_path):
    [finding] = hunt(OLD, scenarios=[RETRIED_READ], runs_max=20, knobs=PLAIN, jobs=1, out=tmp_path).findings
    assert (finding.invariant, finding.grade) == ("linearizable", "harm")
    assert finding.steps <= 30
    assert replay(finding.file).reproduced
    assert replay(finding.file, target=NEW).passed
    again = search(system_of(driver, **PLAIN), 20, RETRIED_READ)
    assert again.counts.phases[RETRIED_READ.name, len(RETRIED_READ.phases)] > 5
    assert not again.examples


@pytest.mark.parametrize("ready", ["eager", "batched", "stepped", "async"])
def test_each_ready_loop_works_under_faults(driver, ready):
    found = search(system_of(driver, ready=ready, nodes=4, spares=1, **QUIET), 60)
    assert all(found.counts.coverage[each] for each in ("elections", "writes ok", "reads ok", "snapshots", "restart"))
    assert not found.examples


def test_no_progress_is_owed_if_the_only_founder_is_gone_before_it_has_shown_the_members(driver):
    script = Script(system_of(driver), Config(3, {"bootstrap": True, "ready": "async", "spares": 2}))
    script.do("die", 0)
    heal(script.execution)
    assert not script.broken


@pytest.mark.parametrize(("lose", "expected"), [(0, set()), (1, {"linearizable.stale_read"})])
def test_lone_voter_reads_before_it_has_committed_in_its_term(driver, lose, expected):
    script = Script(system_of(driver), Config(1, {"ready": "batched"}))
    heal(script.execution)
    script.do("write", 0, key="x")
    script.deliver()
    write = script.cluster.operations[max(script.cluster.operations)]
    script.do("crash", 0)
    script.do("restart", 0, lose=lose)
    script.do("timer", 0, name="election")
    script.execution.do_with("deliver", script.network.links[0, 0][0])
    script.do("read", 0, key=write.args["key"])
    heal(script.execution)
    assert (script.cluster.operations[write.number + 1].status, script.broken) == ("ok", expected)


def elected(driver, nodes, **knobs):
    script = Script(system_of(driver), Config(nodes, {"any_change": True, **knobs}))
    script.do("timer", 0, name="election")
    script.deliver()
    return script


def test_a_demoted_voter_reads_and_does_not_get_the_lead(driver):
    script = elected(driver, 3)
    for verb, node, args in [("demote", 0, {"peer": 2}), ("write", 0, {"key": "x"}), ("read", 2, {"key": "x"})]:
        script.do(verb, node, **args)
        script.deliver()
    script.do("timer", 2, name="election")
    script.deliver()
    leader, (write, read) = script.cluster.nodes[0].state, script.cluster.operations.values()
    assert (leader["role"], leader["voters"], leader["learners"], leader["configured"]) == ("leader", [0, 1], [2], 3)
    assert (read.status, read.value) == ("ok", write.number)


def test_a_spare_may_start_as_a_learner_and_is_brought_up_to_date(driver):
    script = elected(driver, 4, spares=1, learners=True)
    heal(script.execution)
    assert (script.cluster.nodes[3].state["learners"], script.broken) == ([3], set())


def test_a_snapshot_that_lags_leaves_the_last_entries_in_the_log(driver):
    script = elected(driver, 3, snapshot_lag=2)
    for _ in range(3):
        script.do("write", 0, key="x")
    script.deliver()
    script.do("compact", 0)
    log = script.cluster.view.logs[script.cluster.nodes[0]]
    assert (log.first, log.last) == (4, 5)


@pytest.mark.parametrize(("at_index", "seen"), [(False, 1), (True, None)])
def test_a_read_at_its_index_does_not_see_a_write_that_began_later(driver, at_index, seen):
    script = elected(driver, 3, reads_at_index=at_index)
    script.do("read", 1, key="x")
    script.deliver((1, 0), (0, 2), (2, 0))
    [reply] = (each for each in script.network.messages() if each.name.type == "read_reply")
    script.network.take((0, 1), script.network.links[0, 1].index(reply))
    script.do("write", 0, key="x")
    script.deliver()
    script.network.put_back(reply)
    script.deliver()
    read, write = script.cluster.operations.values()
    assert (read.status, read.value, script.broken) == ("ok", seen and write.number, set())


def test_a_cluster_that_has_shrunk_is_given_a_voter_again(driver):
    script = elected(driver, 3)
    script.do("demote", 0, peer=2)
    script.deliver()
    (episodes := Episodes()).begin(Regrowth(Moves(script.execution, Random(0)), ["add"]))
    while episodes.open:
        episodes.go_on()
        script.execution.flush()
        script.deliver()
    assert script.cluster.nodes[0].state["voters"] == [0, 1, 2]


def test_a_node_that_leaves_with_entries_holds_more_than_it_or_its_leader_knows(driver):
    script = elected(driver, 3)
    moves, (leader, follower, _) = Moves(script.execution, Random(0)), script.cluster.nodes
    (absence := Absence(moves, ["write"], follower)).begin()
    for _ in absence._leave_with_entries(leader):
        settle(moves)
    assert script.cluster.view.logs[follower].last == leader.state["commit"] > 2
    assert follower.state["commit"] == leader.state["match"][1] == 2
    absence.end()
    assert moves.is_calm()


def test_a_last_voter_that_goes_before_its_successor_knows_it_is_no_stall(driver):
    script = elected(driver, 2, spares=1)
    script.do("swap", 0, peer=1, old_peer=0)
    while script.cluster.nodes[0].state["joint"]:
        assert script.execution.do_with("deliver", min(script.network.messages()))
    script.lose_all()
    assert script.cluster.nodes[1].state["joint"]
    heal(script.execution)
    assert (script.cluster.nodes[1].state["role"], script.broken) == ("leader", set())


@pytest.mark.parametrize(("steps_down", "expected"), [(True, set()), (False, {"linearizable.stale_read"})])
def test_a_removed_leader_reads_as_if_it_were_the_lone_voter(driver, steps_down, expected):
    script = elected(driver, 2, spares=1, stop_on_removal=False, StepDownOnRemoval=steps_down)
    script.do("swap", 0, peer=1, old_peer=0)
    script.deliver()
    script.do("timer", 1, name="election")
    script.do("write", 1, key="x")
    script.do("read", 0, key="x")
    finish(script.execution, heals=False)
    assert script.broken == expected


def test_a_snapshot_that_is_asked_for_during_a_change_has_the_members_of_its_index(driver):
    script = elected(driver, 3, spares=2, slow_snapshots=True, ready="async")
    script.do("add_learner", 0, peer=1)
    script.deliver((0, 0), (0, 1), (1, 1))
    script.do("add_learner", 0, peer=2)
    script.deliver((0, 0), until="apply")
    script.deliver((1, 0))  # The rejection, at which no snapshot is to be had yet.
    script.deliver((0, 0), (0, 1), (1, 1), (1, 0))
    assert script.cluster.nodes[1].state["learners"] == [1, 2]


@pytest.mark.parametrize(("hears_of_commit", "expected"), [(False, {"progress.stalled"}), (True, set())])
def test_a_demoted_voter_with_the_longest_log_keeps_the_others_from_electing(driver, hears_of_commit, expected):
    script = elected(driver, 4, any_change=True)
    script.do("demote", 0, peer=1)
    script.deliver((0, 1), (0, 2))
    script.do("write", 0, key="x")
    script.deliver((0, 1))
    script.deliver((0, 2), verb="drop")
    script.deliver((1, 0), (2, 0))
    script.deliver((0, 1))
    if hears_of_commit:
        script.do("timer", 0, name="heartbeat")
        script.deliver((0, 2))
    script.lose_all()
    script.do("die", 0)
    heal(script.execution)
    assert script.broken == expected
