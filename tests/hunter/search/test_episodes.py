"""An episode does what it says, and a run that has lost its way is revived or ended."""

from pathlib import Path
from random import Random

import pytest
from hunter.systems import search, settle
from support import edit, seeds

from counterpoint.hunter.search.episodes import Absence, Episodes, Flurry, Revival, Straggler
from counterpoint.hunter.search.moves import Moves
from counterpoint.hunter.search.scheduler import Scheduler
from counterpoint.hunter.simulator.execution import Execution
from counterpoint.hunter.simulator.replay import finish, play
from counterpoint.hunter.simulator.steps import Config


def stages(episode, moves):
    (episodes := Episodes()).begin(episode)
    while episodes.open:
        settle(moves)
        has_failed = episodes.go_on()
        settle(moves)
        yield has_failed


def revived(system, seed, faults=()):
    moves = Moves(Execution(system, Config(3, {})), Random(seed))
    moves.allow(faults, 1.0, has_timeouts=True)
    moves.execution.do("crash", moves.cluster.nodes[0])
    moves.execution.do("partition", args={"peers": [1], "other_peers": [2], "one_way": False})
    list(stages(Revival(moves, ()), moves))
    return moves


@pytest.mark.parametrize("seed", seeds(5))
def test_a_revival_gets_a_cluster_without_a_quorum_to_commit(system, seed):
    cluster = revived(system, seed).cluster
    assert (len(cluster.having(None)), len(cluster.having("leader"))) == (3, 1)
    assert {each.status for each in cluster.operations.values()} == {"ok"}


@pytest.mark.parametrize("seed", seeds(10))
def test_while_a_leader_is_away_the_others_elect_one_and_then_it_is_back(system, seed):
    moves = revived(system, seed)
    [leader] = moves.cluster.having("leader")
    list(stages(Absence(moves, ["write"], leader), moves))
    assert moves.cluster.coverage["elections"] > 1
    assert (leader.is_up, moves.delays.held_links, moves.cluster.network.severed) == (True, set(), set())


def test_a_leader_without_which_the_others_elect_nobody_stays_away_for_good(system, monkeypatch):
    moves = revived(system, 0)
    [leader] = moves.cluster.having("leader")
    monkeypatch.setattr(moves, "time_out", lambda node: None)
    assert list(stages(Absence(moves, ["write"], leader), moves))[-1] and leader.is_gone


@pytest.mark.parametrize("seed", seeds(5))
def test_a_flurry_makes_several_moves_and_cuts_nothing_off(system, seed):
    moves = revived(system, seed)
    begin = len(moves.cluster.steps)
    assert not any(stages(Flurry(moves, ["write"]), moves))
    assert sum(step.do != "deliver" for step in moves.cluster.steps[begin:]) >= 2 and moves.is_calm()


def test_a_straggler_outlasts_an_absence_and_an_absence_ends_at_the_next_episode(system):
    moves, episodes = revived(system, 0), Episodes()
    one, other = moves.cluster.having("follower")
    episodes.begin(straggler := Straggler(moves, (), one, ["append"]))
    episodes.begin(Absence(moves, (), one))
    episodes.begin(absence := Absence(moves, (), other))
    assert episodes.open == [straggler, absence] and moves.delays.holds_types
    assert all(other.number in link for link in moves.delays.held_links)
    episodes.begin(Revival(moves, ()))
    assert len(episodes.open) == 1 and moves.is_calm()


@pytest.mark.parametrize("seed", seeds(10))
def test_a_run_with_copies_made_in_hindsight_replays_step_by_step(system, seed):
    moves = revived(system, seed, ("reorder", "duplicate"))
    for node in moves.cluster.nodes * 3:
        moves.deliver_stale(node)
        settle(moves)
    schedule = finish(moves.execution, heals=False).schedule
    assert any(step.do == "duplicate" for step in schedule.steps)
    again = play(system, schedule, verbose=True)
    assert again.schedule == schedule
    assert [each.state for each in again.execution.cluster.nodes] == [each.state for each in moves.cluster.nodes]


@pytest.mark.parametrize("seed", seeds(5))
def test_a_straggler_that_is_not_let_pass_arrives_only_at_the_end(system, seed, monkeypatch):
    moves = revived(system, seed)
    monkeypatch.setattr(moves, "let_pass", lambda holds: False)
    follower, steps = moves.cluster.having("follower")[0], moves.cluster.steps
    moves.tick(moves.cluster.having("leader")[0])
    moves.execution.flush()
    begin = len(steps)
    arrivals = [
        sum(
            step.do == "deliver" and (step.node, step.message.type) == (follower.number, "append")
            for step in steps[begin:]
        )
        for _ in stages(Straggler(moves, ["write"], follower, ["append"]), moves)
    ]
    *before, at_the_end, _ = arrivals  # The last stage only closes the episode.
    assert (any(before), at_the_end > 0, moves.delays.holds_types) == (False, True, False)


def test_a_run_in_which_nothing_commits_ends_early_and_is_healed(adapter, request):
    edit(Path("mylib.py"), "self.votes.add(sender)", "pass")
    system = request.getfixturevalue("system")
    scheduler = Scheduler(Execution(system, Config(3, {})), Random(0))
    scheduler.run(100_000)
    assert scheduler.is_stuck and len(scheduler.cluster.steps) < 1_000
    assert {str(bucket.cause) for bucket in search(system, 5).examples} == {"progress.no_leader amid votes"}
