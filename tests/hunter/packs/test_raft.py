"""Each oracle of the Raft pack, on a history that passes and on one that differs from it in the fault alone."""

from dataclasses import replace
from itertools import permutations
from math import inf
from random import Random

import pytest
from hunter.puppets import History
from support import seeds

from counterpoint.hunter.oracles.registers import Linearizable, find_anomaly
from counterpoint.hunter.packs import load_pack
from counterpoint.hunter.simulator.cluster import Node, Operation

A, B, C = (1, "a"), (1, "b"), (2, "c")
ADD, REMOVE = (1, "members: add n3"), (1, "members: remove n2")


def leader(term=1, **state):
    return (
        History()
        .at(2, term=term)
        .at(0, term=term, role="leader", **{"match": [None, 0, 0], "next": [None, 1, 1]} | state)
    )


def elect(history, node, term, **state):
    return history.at(2, term=term).at(node, term=term, role="leader", match=[None] * 3, next=[None] * 3, **state)


def with_members():
    """Its adapter shows how members change."""
    history = History(observes={"term", "role", "vote", "commit", "log", "voters", "outgoing", "configured"})
    for node in range(3):
        history.at(node, configured=0, voters=[0, 1, 2])
    return history


def written():
    return History().ask(0, "write").at(0, ("apply", 1, 1), ("result", 1, "ok", None))


HISTORIES = {
    "term_monotonic.falls": lambda bad: History().at(0, term=2).at(0, term=1 if bad else 3),
    "term_monotonic.forgotten": lambda bad: History().at(0, term=2).restart(0, term=0 if bad else 2),
    "one_vote_per_term": lambda bad: History().at(0, term=1, vote=1).at(0, term=1 if bad else 2, vote=2),
    "one_leader_per_term": lambda bad: elect(leader(), 1, 1 if bad else 2),
    "one_leader_per_term.messages": lambda bad: (
        History().at(0, ("note", "leads", 2)).at(1, ("note", "leads", 2 if bad else 1))
    ),
    "members_agree.differ": lambda bad: (
        with_members()
        .at(0, log=[REMOVE], commit=1, configured=1, voters=[0, 1])
        .at(1, log=[REMOVE], commit=1, configured=1 if bad else 0)
    ),
    "members_agree.replaced": lambda bad: (
        with_members()
        .at(0, term=2, log=[C], commit=1)
        .at(1, term=2, log=[REMOVE], configured=1, voters=[0, 1])
        .at(1, log=(2, 2, []), commit=1, **{} if bad else {"configured": 0, "voters": [0, 1, 2]})
    ),
    "messages_unchanged": lambda bad: History(observes={"altered"}).at(1, ("note", "altered", 0 if bad else None)),
    "log_matching.command": lambda bad: History().at(0, log=[A]).at(1, log=[B if bad else C]),
    "log_matching.prefix": lambda bad: History().at(0, log=[A, (3, "d")]).at(1, log=[C if bad else A, (3, "d")]),
    "commit_rule.older_term": lambda bad: leader(2, log=[A, C]).at(1, log=[A, C]).at(0, commit=1 if bad else 2),
    "commit_rule.no_majority": lambda bad: leader(log=[A]).at(1, log=[] if bad else [A]).at(0, commit=1),
    "commit_monotonic.falls": lambda bad: (
        History().at(0, log=[A], commit=1).at(0, commit=0) if bad else History().at(0, log=[A], commit=1).restart(0)
    ),
    "commit_monotonic.log_cut": lambda bad: (
        History().at(0, term=2, log=[A, B], commit=2 if bad else 1).at(0, log=[A], commit=1)
    ),
    "match_monotonic": lambda bad: (
        leader(match=[None, 2, 0], next=[None, 3, 1]).at(2, term=2).at(0, term=1 if bad else 2, match=[None, 0, 0])
    ),
    "next_above_match.left_behind": lambda bad: leader().at(0, match=[None, 2, 0], next=[None, 1 if bad else 3, 1]),
    "next_above_match.lowered": lambda bad: leader(match=[None, 2, 0], next=[None, 5, 1]).at(
        0, next=[None, 2 if bad else 3, 1]
    ),
    "match_is_held.never_held": lambda bad: (
        leader(log=[A]).at(1, term=1, log=[] if bad else [A]).at(0, match=[None, 1, 0], next=[None, 2, 1])
    ),
    "match_is_held.lost": lambda bad: (
        leader(log=[A])
        .at(1, term=1, log=[A])
        .at(0, match=[None, 1, 0], next=[None, 2, 1])
        .restart(1, term=1 if bad else 2)
    ),
    "elected_by_majority": lambda bad: (
        History().at(1, term=1, vote=2 if bad else 0).at(0, term=1, role="leader", match=[None] * 3, next=[None] * 3)
    ),
    "one_change_at_a_time": lambda bad: (  # The commit index that is shown may lag.
        elect(with_members().at(1, log=[] if bad else [ADD]), 0, 1, log=[ADD]).at(0, log=[ADD, REMOVE])
    ),
    "entries_kept": lambda bad: History().at(0, term=1 if bad else 2, log=[A, B]).at(0, log=[A]),
    "members_current.outsider": lambda bad: (
        with_members()
        .at(0, term=1, log=[REMOVE], commit=1 if bad else 0, configured=1, voters=[1, 2])
        .at(0, term=2, role="candidate", vote=0)
    ),
    "members_current.unapplied": lambda bad: (
        with_members().at(0, term=1, log=[ADD], commit=1, configured=0 if bad else 1).at(0, term=2, role="candidate")
    ),
    "leader_completeness": lambda bad: elect(
        History().at(0, term=1, log=[A], commit=1), 1, 2, log=[] if bad else (2, 2, [])
    ),
    "commits_agree": lambda bad: History().at(0, log=[A], commit=1).at(1, log=[C], commit=1 if bad else 0),
    "agreement.differs": lambda bad: History().at(0, ("apply", 1, "a")).at(1, ("apply", 1, "b" if bad else "a")),
    "agreement.skips": lambda bad: History().at(0, ("apply", 1, "a"), *[("restore", 2)] * (not bad), ("apply", 3, "c")),
    "agreement.repeats": lambda bad: (
        History().at(0, ("apply", 1, "a")) if bad else History().at(0, ("apply", 1, "a")).restart(0)
    ).at(0, ("apply", 1, "a")),
    "linearizable.stale_read": lambda bad: written().ask(1, "read").at(1, ("result", 2, "ok", None if bad else 1)),
    "linearizable.invented": lambda bad: written().ask(1, "read").at(1, ("result", 2, "ok", 7 if bad else 1)),
    "linearizable.refused_write": lambda bad: (
        History()
        .ask(0, "write")
        .at(0, ("result", 1, "failed" if bad else "unknown"))
        .ask(1, "read")
        .at(1, ("result", 2, "ok", 1))
    ),
    "no_panic.log_index_out_of_range": lambda bad: History().at(
        0, *[("panic", "index 7 out of range", "log.go:8")] * bad
    ),
}


@pytest.mark.parametrize("signature", HISTORIES)
def test_an_oracle_tells_a_fault_from_its_near_miss(signature):
    assert HISTORIES[signature](False).broken == set()
    assert HISTORIES[signature](True).broken == {signature}


def test_a_write_is_lost_only_if_it_was_acknowledged():
    assert written().at(1, ("apply", 1, "no-op")).broken == {"no_lost_write", "agreement.differs"}
    assert written().at(1, ("apply", 1, 1)).broken == set()
    assert History().ask(0, "write").at(0, ("apply", 1, 1)).at(1, ("apply", 1, "no-op")).broken == {"agreement.differs"}


def test_every_invariant_has_such_a_test():
    tested = {signature.split(".")[0] for signature in HISTORIES} | {
        "no_lost_write",
        "progress",
    }  # See test_healing.py.
    assert tested == set(load_pack("raft").invariants)


def test_what_a_node_stored_as_it_crashed_may_count_towards_a_majority():
    assert leader(log=[A]).at(1, cut=0).at(0, commit=1).broken == set()


def test_a_leader_may_apply_a_change_before_its_own_copy_and_its_commit_index_are_stored():
    history = elect(with_members(), 0, 1, log=[]).at(1, log=[ADD]).at(2, log=[ADD])
    assert history.at(0, voters=[0, 3]).at(0, log=[ADD], commit=1).broken == set()


@pytest.mark.parametrize(("log", "broken"), [([REMOVE, ADD], set()), ([A, ADD], {"commit_rule.no_majority"})])
def test_between_two_changes_in_one_step_a_leader_may_have_been_the_only_voter(log, broken):
    history = elect(with_members(), 0, 1, log=[])
    assert history.at(0, log=log, commit=2, voters=[0, 1], configured=2).broken - {"one_change_at_a_time"} == broken


def test_a_node_may_count_itself_after_its_removal():
    history = with_members().at(0, log=[REMOVE], commit=1, configured=1, voters=[0, 1])
    assert history.at(2, log=[REMOVE], commit=1, configured=1).broken == set()


@pytest.mark.parametrize(("holder", "broken"), [(1, set()), (2, {"commit_rule.no_majority"})])
def test_a_node_that_was_removed_before_an_entry_came_does_not_count_for_it(holder, broken):
    history = elect(with_members(), 0, 1, log=[REMOVE]).at(1, log=[REMOVE]).at(0, commit=1, voters=[0, 1], configured=1)
    assert history.at(0, log=[REMOVE, A]).at(holder, log=[REMOVE, A]).at(0, commit=2).broken == broken


@pytest.mark.parametrize(("holders", "broken"), [((1,), set()), ((), {"commit_rule.no_majority"})])
def test_a_joint_configuration_needs_a_majority_of_its_old_voters_too(holders, broken):
    history = elect(with_members(), 0, 1, log=[REMOVE]).at(1, log=[REMOVE])
    history.at(0, commit=1, voters=[0], outgoing=[0, 1, 2], configured=1).at(0, log=[REMOVE, A])
    for holder in holders:
        history.at(holder, log=[REMOVE, A])
    assert history.at(0, commit=2).broken == broken


def test_a_leader_of_an_earlier_term_need_not_hold_what_was_committed_later():
    assert elect(History().at(0, term=3, log=[(3, "a")], commit=1), 1, 2).broken == set()


def linearizable_by_brute_force(operations):
    certain = [each for each in operations if each.status == "ok"]
    open_writes = [each for each in operations if each.status == "unknown" and each.action == "write"]
    for order in permutations(certain + open_writes):  # An open write that goes last has had no effect.
        value, fits = None, True
        for at, each in enumerate(order):
            fits &= not any(later.returned and later.returned < each.invoked for later in order[at:])
            fits &= each.action == "write" or each.value == value
            value = each.number if each.action == "write" else value
        if fits:
            return True
    return False


def random_history(random):
    count, operations = random.randint(2, 5), []
    moments = random.sample(range(1, 2 * count + 1), 2 * count)
    for number in range(1, count + 1):
        start, end = sorted(moments[2 * number - 2 : 2 * number])
        status = random.choice(["ok"] * 6 + ["unknown", "failed"])
        action = random.choice(["read", "write"])
        returned = None if status == "unknown" else end
        operations.append(Operation(number, action, Node(0, 0), {"key": "x"}, start, returned, status))
    for each in operations:
        each.value = random.choice([None, *(other.number for other in operations if other.action == "write")])
    return operations


def test_linearizability_agrees_with_trying_every_order():
    verdicts = []
    for seed in seeds(3_000):
        history = random_history(Random(seed))
        verdicts.append(find_anomaly(history) is None)
        assert verdicts[-1] == linearizable_by_brute_force(history), seed
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8


def test_the_oracle_reports_the_first_answer_that_spoils_a_history():
    reports = 0
    for seed in seeds(3_000):
        history, cluster = random_history(Random(seed)), History().cluster
        oracle = Linearizable(cluster)
        for answer in sorted((each for each in history if each.returned), key=lambda each: each.returned):
            cluster.operations = {
                each.number: each
                if (each.returned or inf) <= answer.returned
                else replace(each, returned=None, status="unknown")
                for each in history
                if each.invoked < answer.returned
            }
            oracle.returned(answer)
            assert cluster.is_over == bool(find_anomaly(cluster.operations.values())), seed
            if cluster.is_over:
                reports += 1
                break
    assert reports
