"""The HotStuff under examples/: its storage, its signatures, and a faulty leader that is scripted."""

import sys
from importlib import import_module

import pytest
from hunter.systems import Script, finds, patterns_of, search, system_of
from support import ROOT

from counterpoint.hunter.simulator.healing import heal
from counterpoint.hunter.simulator.steps import Config
from counterpoint.hunter.targets import resolve

ADAPTER = ROOT / "examples" / "hotstuff" / "adapter.py"
PATTERNS = patterns_of("bft")

resolve(str(ADAPTER)).open()
example, messages = sys.modules["counterpoint_adapter"], import_module("chained.messages")


@pytest.mark.parametrize(("field", "invariant"), [("voted", "one_vote_per_view"), ("locked", "lock_monotonic")])
def test_replica_that_stores_too_little_is_caught(field, invariant):
    class Forgetful(example.HotStuff):
        def boot(self, node, disk, seed, now):
            kept = {key: each._replace(**{field: each._field_defaults[field]}) for key, each in disk.items()}
            super().boot(node, kept, seed, now)

    restarts = {"actions": [{"do": "crash", "node": "voted", "as": "voter"}, {"do": "restart", "node": "voter"}]}
    phases = [
        {"allow": ["requests"], "until": {"node": "faulty leader locked"}},
        {"until": {"node": "voted"}},
        restarts,
    ]
    idea = {"config": {"faulty": 1, "twins": True}, "phases": phases}
    scenario = PATTERNS["duplicate_vote"].model_validate({**dict(PATTERNS["duplicate_vote"]), **idea})
    assert finds(system_of(Forgetful()), invariant, 400, scenario)


def test_signature_counts_only_if_a_key_made_it_for_that_statement():
    committee, keys = example.Committee.deal(4, 2)
    real = [key("yes") for key in keys[:3]]
    assert committee.certifies(real, "yes") and not committee.certifies(real, "no")
    assert not committee.certifies([*real[:2], type(real[2])(signer=2)], "yes")
    assert not committee.certifies([*real[:2], keys[1]("yes")], "yes")
    assert not committee.certifies([*real[:2], example.Committee.deal(4, 2)[1][2]("yes")], "yes")


class FaultyLeader(Script):
    """n0 leads every view, and says whatever its own key and the votes that it gets allow."""

    def __init__(self, bug):
        adapter = example.HotStuff()
        super().__init__(system_of(adapter), Config(4, {"tenure": 100, "bug": bug}, faulty=(0,)))
        self.sign = adapter.keys[0]

    def propose(self, view, justify, receivers, high_tc=None):
        block = messages.Block(view, justify, ())
        self.lose_all()
        sends = [("send", each, "proposal", messages.Proposal(block, high_tc)) for each in receivers]
        self.execution.effects.absorb(self.cluster.nodes[0], {"effects": sends}, 0)
        for each in receivers:
            self.execution.do_with("deliver", self.network.links[0, each][0])
        return messages.QuorumCertificate(view, block, self._signatures(("vote", block.digest)))

    def wait_out(self, view):
        self.lose_all()
        for node in self.cluster.nodes[2:]:
            self.execution.do("timer", node, {"name": "view"})
        return messages.TimeoutCertificate(view, self._signatures(("timeout", view)), messages.GENESIS.justify)

    def _signatures(self, statement):
        heard = [each for link, queue in self.network.links.items() if link[1] == 0 for each in queue]
        return (self.sign(statement), *(each.body.signature for each in heard if each.name.type == statement[0]))


@pytest.mark.parametrize(
    ("bug", "broken"), [("none", set()), ("gapped_three_chain", {"commit_is_final", "agreement.differs"})]
)
def test_rival_in_the_gap_leads_to_conflicting_commits(bug, broken):
    leader, genesis = FaultyLeader(bug), messages.GENESIS.justify
    chain = leader.propose(1, genesis, [2, 3])
    rival = leader.propose(2, genesis, [2, 3], leader.wait_out(1))
    chain = leader.propose(3, chain, [2, 3], leader.wait_out(2))
    chain = leader.propose(4, chain, [2, 3])
    leader.propose(5, chain, [1])
    high_tc = leader.wait_out(4)
    for view in range(5, 9):
        rival = leader.propose(view, rival, [2, 3], high_tc)
    assert leader.cluster.view.reached[leader.cluster.nodes[2]]
    assert leader.broken == broken


def test_a_variant_that_must_wait_its_turn_is_delivered_and_not_rewritten_again():
    class Doubling(example.HotStuff):
        """Each rewrite gives two variants, so that a link holds more than one message."""

        def rewrite(self, node, receiver, body, seed):
            for _ in range(2):
                self.hosts[node].transmit([receiver], body)

    system = system_of(Doubling())
    system.faults -= {"reorder"}
    script = Script(system, Config(4, {}, faulty=(0,), conduct="rewrite"))
    heal(script.execution)
    steps = script.cluster.steps
    rewrites = {step.id for step in steps if step.do == "rewrite"}
    assert {step.do for step in steps if step.message and step.message.origin in rewrites} == {"deliver"}
    assert not script.broken


def test_one_unchecked_certificate_is_one_cause_whichever_message_carries_it():
    pattern = PATTERNS["unverified_timeout_certificate"]
    found = search(system_of(example.HotStuff(), bug=pattern.name), 40, pattern)
    causes = {str(bucket.cause) for bucket in found.examples if bucket.cause.name.endswith(".too_few")}
    assert causes == {"quorum_certificate.too_few without a block"}
