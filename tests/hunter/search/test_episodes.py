"""An episode does what it says, and a run that has lost its way is revived or ended."""

from pathlib import Path
from random import Random

import pytest
from hunter.systems import search
from support import edit, seeds

from counterpoint.hunter.search.episodes import Absence, Revival, Straggler
from counterpoint.hunter.search.moves import Moves
from counterpoint.hunter.search.scheduler import Scheduler
from counterpoint.hunter.simulator.execution import Execution
from counterpoint.hunter.simulator.steps import Config


def settle(moves):
    moves.execution.flush()
    while links := moves.delays.open_links():
        message = moves.cluster.network.take(links[0], 0)
        if not moves.delays.keeps(message):
            moves.execution.queue_delivery(message)
            moves.execution.flush()


def stages(episode, moves):
    settle(moves)
    for _ in episode.stages:
        settle(moves)
        yield


def revived(system, seed):
    moves = Moves(Execution(system, Config(3, {})), Random(seed))
    moves.allow({"reorder"}, 1.0, has_timeouts=True)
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


@pytest.mark.parametrize("seed", seeds(5))
def test_a_straggler_arrives_only_at_the_end(system, seed):
    moves = revived(system, seed)
    follower, steps = moves.cluster.having("follower")[0], moves.cluster.steps
    moves.tick(moves.cluster.having("leader")[0])
    moves.execution.flush()
    begin = len(steps)
    arrivals = [
        sum(step.node == follower.number and step.message.type == "append" for step in steps[begin:] if step.message)
        for _ in stages(Straggler(moves, ["write"], follower, "append"), moves)
    ]
    assert (any(arrivals[:-1]), arrivals[-1] > 0) == (False, True)


def test_a_run_in_which_nothing_commits_ends_early_and_is_healed(adapter, request):
    edit(Path("mylib.py"), "self.votes.add(sender)", "pass")
    system = request.getfixturevalue("system")
    scheduler = Scheduler(Execution(system, Config(3, {})), Random(0))
    scheduler.run(100_000)
    assert scheduler.is_stuck and len(scheduler.cluster.steps) < 1_000
    assert {str(bucket.cause) for bucket in search(system, 5).examples} == {"progress.no_leader amid votes"}
