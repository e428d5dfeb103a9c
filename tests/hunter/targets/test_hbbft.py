"""The real hbbft, built from its crate."""

from contextlib import closing

import pytest
from hunter.systems import Script, search, system_of
from support import program

from counterpoint.hunter.search.shrinking import shrink
from counterpoint.hunter.simulator.healing import heal
from counterpoint.hunter.simulator.replay import play
from counterpoint.hunter.simulator.steps import Config, Schedule, Step
from counterpoint.hunter.targets import resolve

TARGET = "hbbft@0.1.1"
LIAR = 1


@pytest.fixture(scope="module")
def driver():
    program("cargo")
    with closing(resolve(TARGET).open()) as driver:
        yield driver


def notes(script, name):
    effects = (effect for record in script.execution.effects.records for effect in record.effects)
    return [effect[2] for effect in effects if effect[:2] == ["note", name]]


def contribute(driver, seed, encryption):
    """The liar replaces its first contribution, and is honest from then on."""
    script = Script(system_of(driver), Config(4, {"encryption": encryption}, faulty=(LIAR,)))
    execution, sent = script.execution, script.network.messages()
    originals = [each for each in sent if each.sender == LIAR and each.name.type in ("proposal", "vote")]
    execution.do_with("rewrite", next(each for each in originals if each.name.type == "proposal"), {"seed": seed})
    for each in originals:
        execution.do_with("drop", each)
    heal(execution)
    return script


def test_without_encryption_a_short_search_breaks_nothing(driver):
    """The queueing protocol may vote to encrypt."""
    found = search(system_of(driver, encryption="never", queueing=False, nodes=4), 25)
    assert not found.examples
    assert all(found.counts.coverage[name] for name in ("writes ok", "rewrite", "forget", "drop", "duplicate"))


def test_the_queueing_protocol_generates_new_keys_and_goes_on(driver):
    script = Script(system_of(driver), Config(4, {"queueing": True}))
    script.do("reconfigure", 1)
    script.deliver()
    effects = (effect for record in script.execution.effects.records for effect in record.effects)
    assert any(effect[0] == "apply" and "a change is complete" in str(effect) for effect in effects)
    heal(script.execution)
    assert not script.broken


def test_one_bad_ciphertext_stalls_the_cluster_and_no_other_contribution_does(driver):
    outcomes = {}
    for seed in range(40):
        script = contribute(driver, seed, "always")
        for what in notes(script, "contributes"):
            is_blamed = any("Ciphertext" in each for each in notes(script, "blames"))
            assert script.broken == ({"progress.stalled"} if is_blamed else set())
            assert not contribute(driver, seed, "never").broken
            outcomes[what] = is_blamed
        if len(outcomes) == 4:
            break
    assert outcomes == {
        "a ciphertext": False,
        "a ciphertext with one bit flipped": True,
        "a plaintext": True,
        "a plaintext with one bit flipped": True,
    }


class BinaryAgreement(Script):
    """The binary agreement on n3's first contribution, one message at a time. n0 lies, and is silent after healing."""

    def __init__(self, driver):
        super().__init__(system_of(driver), Config(4, {}, faulty=(0,), conduct="withhold"))
        # n2 alone has not heard the end of that broadcast when the other three are accepted, so it proposes false.
        while ready := [each for each in self.network.messages() if not self._is_held(each)]:
            self.execution.do_with("deliver", min(ready))
        self._template = self._find(0, 2, "bval", "round 0: true")

    def pass_on(self, sender, receiver, kind, text):
        assert self.execution.do_with("deliver", self._find(sender, receiver, kind, text))

    def lie(self, receiver, kind, text):
        """Have n0 rewrite its message until the variant is this one."""
        for seed in range(2_000):
            if message := self._find(0, receiver, kind, text):
                return self.execution.do_with("deliver", message)
            self.execution.do_with("rewrite", self._template, {"seed": seed})
        raise AssertionError(f"No variant is {kind} with {text}.")

    def _is_held(self, message):
        kind = message.name.type
        return "for n3" in message.text and (kind == "bval" or (kind == "commit_vote" and message.receiver == 2))

    def _find(self, sender, receiver, kind, text):
        wanted = (kind, f"epoch 0, for n3, {text}")
        queue = self.cluster.network.links.get((sender, receiver), ())
        return next((each for each in queue if (each.name.type, each.text) == wanted), None)


@pytest.mark.parametrize(("hurries", "broken"), [(False, set()), (True, {"progress.stalled"})])
def test_node_that_decides_in_mid_round_leaves_another_behind(driver, hurries, broken):
    agreement, yes, no = BinaryAgreement(driver), "round 0: true", "round 0: false"
    for node, peer in ((1, 3), (3, 1)):
        agreement.lie(node, "bval", yes)
        agreement.pass_on(peer, node, "bval", yes)
    agreement.lie(1, "aux", yes)
    agreement.pass_on(3, 1, "aux", yes)  # n1 decides. The other two see both values, and go on to round 1.
    for node, peer in ((3, 2), (2, 3)):
        agreement.lie(node, "bval", no)
        agreement.pass_on(peer, node, "bval", no)
    for sender, receiver, kind in ((1, 2, "bval"), (3, 2, "bval"), (1, 2, "aux"), (3, 2, "aux"), (1, 3, "aux")):
        agreement.pass_on(sender, receiver, kind, yes)
    agreement.pass_on(2, 3, "aux", no)
    if hurries:
        agreement.lie(2, "term", yes)
    agreement.pass_on(1, 2, "term", "round 1: true")
    heal(agreement.execution, patience=10)
    assert agreement.broken == broken


def test_stall_under_constant_lies_shrinks_to_the_few_that_matter(driver):
    system = system_of(driver)
    run = Schedule(system.fit(Config(4, {}, faulty=(LIAR,), conduct="rewrite")), (Step(1, "heal"),))
    shrunk = shrink(system, *play(system, run).examples().values()).schedule
    assert shrunk.config.conduct == "honest" and 1 <= [step.do for step in shrunk.steps].count("rewrite") <= 4
