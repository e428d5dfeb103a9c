"""A search goes on from rare situations, within a hunt and from one hunt to the next."""

import json
from pathlib import Path

import pytest
from hunter.systems import never, search
from support import cli

from counterpoint import Adapter, Description, hunt
from counterpoint.hunter.adapter.drivers import PythonDriver
from counterpoint.hunter.search.batches import Batches
from counterpoint.hunter.search.corpus import Corpus, Start, packed
from counterpoint.hunter.search.corpus_file import read_corpus, write_corpus
from counterpoint.hunter.simulator.cluster import View
from counterpoint.hunter.simulator.oracle import Oracle
from counterpoint.hunter.simulator.pack import Pack, PackAction
from counterpoint.hunter.simulator.steps import Config, Schedule
from counterpoint.hunter.simulator.system import System

CODE = (2, 0, 3, 3, 1, 0, 2, 1, 3, 0)
FILE = Path("kept/corpus.json")


class Safe(Adapter):
    """One wrong digit jams it for good, so one run in a million opens it."""

    def describe(self):
        knobs = {"colour": ["grey", "green"]}
        return Description(pack="safe", nodes=[1], actions=["dial"], observes={"right"}, knobs=knobs)

    def boot(self, node, disk, seed, now):
        self.right = 0

    def act(self, node, name, args):
        self.right = self.right + 1 if self.right >= 0 and args["digit"] == CODE[self.right] else -1

    def observe(self, node):
        return {"right": self.right}


class Dial(View):
    needs = frozenset({"right"})

    def changed(self, node, before):
        self.events.append(node)

    def situations(self):
        return [[node.state["right"]] for node in self.cluster.nodes]


class StaysShut(Oracle):
    name, grade, needs = "stays_shut", "harm", frozenset({"right"})

    def changed(self, node, before):
        if node.state["right"] == len(CODE):
            self.report("It is open")


DIAL = PackAction(summary="", phrase="dials", draw=lambda cluster, node, random: {"digit": random.randrange(4)})
PACK = Pack(
    name="safe",
    summary="",
    guidance="",
    faults={},
    oracles=(StaysShut,),
    view=Dial,
    actions={"dial": DIAL},
    run_lengths=(14,),
)


def safe(**knobs):
    return System(PythonDriver(Safe()), lambda name: PACK, knobs)


def opens(runs, corpus=None, width=1):
    """The runs that open it, with so many batches under way at once."""
    system, batches, found = safe(), Batches(0, runs, (), 0, corpus), []
    while started := [batch for _ in range(width) if (batch := batches.next())]:
        for result in [batch(system, never) for batch in started]:
            batches.read(result)
            found += result.examples.values()
    return found


def test_a_guided_search_gets_where_a_free_one_does_not():
    assert not search(safe(), 1_600).examples
    assert opens(1_600)


def test_the_runs_do_not_depend_on_how_many_batches_are_under_way():
    corpora = Corpus(), Corpus()
    assert opens(400, corpora[0]) == opens(400, corpora[1], width=50)
    assert list(corpora[0].entries()) == list(corpora[1].entries())


def test_searches_that_are_each_too_short_get_there_together(tmp_path):
    description, found = safe().description, []
    assert not opens(160)
    for _ in range(10):
        found += opens(160, corpus := read_corpus(tmp_path, "safe", description))
        write_corpus(tmp_path, corpus, "safe", description)
    assert (bool(found), corpus.runs) == (True, 1_600)


def test_a_start_with_a_knob_that_is_no_longer_drawn_is_dropped(tmp_path):
    """It may have been set by hand, to a value for which the library promises nothing."""
    corpus = Corpus()
    for situation, colour in enumerate(("grey", "green")):
        corpus.visit(situation, 1, Start(packed(Schedule(Config(1, {"colour": colour}), ())), 0, 0))
    write_corpus(tmp_path, corpus, "safe", safe().description)
    for pinned, colours in (({}, {"grey", "green"}), ({"colour": "grey"}, {"grey"})):
        entries = read_corpus(tmp_path, "safe", safe(**pinned).description).entries()
        assert {start.schedule().config.knobs["colour"] for _, _, start in entries} == colours


def test_each_hunt_adds_to_the_corpus(adapter):
    for runs in (5, 10):
        assert cli("hunt", adapter, "--runs-max", 5, "--jobs", 1, "--corpus", FILE.parent).exit_code == 0
        assert json.loads(FILE.read_text())["content"]["runs"] == runs


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda text: text[:-20], "not JSON"),
        (lambda text: text.replace('"runs":1', '"runs":2'), "checksum"),
        (lambda text: text.replace('"steps":[', '"steps":[7,'), "damaged. schedules[0].steps[0]"),
        (lambda text: text.replace('"version":1', '"version":2'), "Upgrade"),
    ],
)
def test_a_damaged_corpus_is_refused_and_left_as_it_is(adapter, damage, said):
    hunt(adapter, runs_max=1, jobs=1, corpus=FILE.parent)
    FILE.write_text(text := damage(FILE.read_text()))
    result = cli("hunt", adapter, "--runs-max", 1, "--jobs", 1, "--corpus", FILE.parent)
    assert (result.exit_code, said in result.output, FILE.read_text()) == (2, True, text), result.output


def test_the_corpus_of_another_library_is_refused(adapter):
    write_corpus(Path(), Corpus(), "safe", safe().description)
    result = cli("hunt", adapter, "--runs-max", 1, "--jobs", 1, "--corpus", ".")
    assert (result.exit_code, "corpus of safe" in result.output) == (2, True), result.output
