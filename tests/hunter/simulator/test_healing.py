"""What a healed cluster owes, tried on one that does as little as it is told to."""

import pytest
from hunter.puppets import History, Puppet

from counterpoint.hunter.adapter import AdapterError
from counterpoint.hunter.simulator.healing import heal
from counterpoint.hunter.simulator.steps import Config

ALL = (0, 1, 2)


class Served(Puppet):
    """n0 leads. The `appliers` apply the writes at a heartbeat, and a write needs the nodes in `quorum` to be up."""

    def __init__(self, appliers=ALL, readers=ALL, writers=ALL, quorum=(), state=None, **description):
        timers = {"election": {}, "heartbeat": {"periodic": True}}
        super().__init__(**{"timers": timers, "observes": {"term", "role", "voters"}} | description)
        self.appliers, self.readers, self.writers, self.quorum = appliers, readers, writers, set(quorum)
        self.shown, self.up, self.log, self.applied, self.timeouts = state or {}, set(), [], [0] * 5, []

    def boot(self, node, disk, seed, now):
        self.up.add(node)

    def crash(self, node):
        self.up.remove(node)

    def act(self, node, name, args):
        if name == "write" and node in self.writers and self.quorum <= self.up:
            self.log.append((args["op"], args["key"]))
            self.catch_up(node)
            self.result(args["op"], "ok")
        elif name == "read" and node in self.readers:
            self.result(args["op"], "ok", next((op for op, key in reversed(self.log) if key == args["key"]), None))

    def timer(self, node, name, now):
        if name == "election":
            self.timeouts.append(node)
        elif node == 0:
            self.send(1, "heartbeat", None)
        if node in self.appliers:
            self.catch_up(node)

    def catch_up(self, node):
        while self.applied[node] < len(self.log):
            self.applied[node] += 1
            self.apply(self.applied[node], self.log[self.applied[node] - 1][0])

    def observe(self, node):
        return {"term": 1, "role": "follower" if node else "leader"} | self.shown


def healed(*gone, nodes=3, **behaviour):
    history = History(Config(nodes, {}), Served, **behaviour)
    for node in gone:
        assert history.do("die", node)
    heal(history.execution)
    return history


@pytest.mark.parametrize(
    ("behaviour", "how"),
    [
        ({}, None),
        ({"writers": ()}, "stalled"),
        ({"appliers": (0, 1)}, "lagging"),
        ({"appliers": (0, 1), "state": {"voters": [0, 1]}}, None),
        ({"appliers": (0, 1), "state": {"voters": [0, 1], "learners": [2]}}, "lagging"),
        ({"state": {"leaving": True}}, "unfinished_change"),
        ({"state": {"joint": True}}, None),
        ({"readers": ()}, "no_read"),
        ({"readers": (), "actions": ["write"]}, None),
        ({"readers": (2,), "writers": (0,)}, None),
        ({"readers": (0, 1), "answered_everywhere": ["read"]}, "read_unanswered"),
        ({"writers": (0, 1), "answered_everywhere": ["write", "read"]}, "write_unanswered"),
        ({"answered_everywhere": ["write", "read"]}, None),
    ],
)
def test_a_healed_cluster_serves_writes_and_reads_at_its_members(behaviour, how):
    violations = healed(**behaviour).cluster.violations
    assert [(each.invariant, each.how.split(".")[0]) for each in violations] == [("progress", how)] * bool(how)


def test_a_node_that_is_gone_stays_down_and_is_not_waited_for():
    history = healed(2, answered_everywhere=["write", "read"])
    assert (history.broken, history.puppet.up) == (set(), {0, 1})
    assert not history.do("restart", 2)


def test_a_majority_must_do_without_the_rest():
    [violation] = healed(2, quorum=ALL).cluster.violations.values()
    assert "no write succeeded" in violation.summary and "but the loss of n2" in violation.summary
    assert healed(quorum=ALL).broken == set()


@pytest.mark.parametrize("state", [{"voters": [0, 2]}, {"needed": [[0, 1], [2]]}])
def test_no_progress_is_owed_without_the_nodes_that_the_library_needs(state):
    assert healed(2, quorum=ALL, state=state).broken == set()


@pytest.mark.parametrize(("nodes", "gone"), [(2, 0), (3, 1), (4, 1), (5, 2)])
def test_only_a_minority_can_be_lost(nodes, gone):
    history = History(Config(nodes, {}), Served)
    assert sum(history.do("die", node) for node in range(nodes)) == gone


def test_a_follower_that_hears_its_leader_does_not_time_out():
    assert set(healed(appliers=(0,)).puppet.timeouts) == {0, 2}


def test_no_write_is_sent_to_end_the_lag_of_a_follower():
    class Idle(Served):
        """Its followers learn of commits only with a new write."""

        def observe(self, node):
            return super().observe(node) | {"commit": int(node == 0 or bool(self.log))}

    history = History(Config(3, {}), Idle)
    heal(history.execution)
    assert (history.broken, history.puppet.log) == ({"progress.lagging"}, [])


def test_a_follower_with_a_snapshot_is_not_behind_whatever_its_commit_index():
    history = (
        History().at(1, term=1).at(0, term=1, role="leader", log=(3, 3, []), match=[2] * 3, next=[3] * 3, commit=2)
    )
    assert history.cluster.view.behind_leader() == [history.cluster.nodes[1]]
    assert history.at(1, ("restore", 2)).cluster.view.behind_leader() == []


def test_only_a_request_can_be_answered_everywhere():
    with pytest.raises(AdapterError, match="'compact', which is none of the adapter's requests"):
        History(actions=["write", "compact"], answered_everywhere=["compact"])
