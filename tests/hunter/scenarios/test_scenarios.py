import json
import re
from contextlib import closing
from pathlib import Path
from random import Random

import jsonschema
import pytest
from hunter.puppets import Puppet
from hunter.systems import never, patterns_of, search, system_of
from support import ROOT, cli, program

from counterpoint import CounterpointError, hunt, load_scenario
from counterpoint.hunter.packs import load_pack, pack_names
from counterpoint.hunter.scenarios.loading import parse_scenario, patterns
from counterpoint.hunter.search.diagnosis import diagnose
from counterpoint.hunter.search.director import Director, draw_config
from counterpoint.hunter.search.scheduler import Scheduler
from counterpoint.hunter.simulator.execution import Execution
from counterpoint.hunter.targets import resolve

MANUAL = (ROOT / "src" / "counterpoint" / "guide" / "scenarios.md").read_text()
EXAMPLE = json.loads(re.search(r"```json\n(.*?)```", MANUAL, re.DOTALL)[1])


@pytest.mark.parametrize("name", pack_names())
def test_every_pattern_fits_the_schema_and_its_pack_and_survives_printing(name):
    pack, schema = load_pack(name), json.loads(cli("packs", "--schema").stdout)
    listed, validator = cli("packs", name).stdout, jsonschema.Draft202012Validator(schema)
    assert patterns(pack)
    for pattern in patterns(pack):
        validator.validate(json.loads((pack.patterns / f"{pattern.name}.json").read_text()))
        assert parse_scenario(cli("packs", name, "--pattern", pattern.name).stdout) == pattern
        assert pattern.name in listed


def test_the_manuals_scenario_gets_through_its_phases(adapter):
    Path("scenario.json").write_text(json.dumps(EXAMPLE))
    (outcome,) = hunt(adapter, scenarios=["scenario.json"], runs_max=40, jobs=1).scenarios
    assert (outcome.reached[0], outcome.reached[-1] > 30, outcome.hits) == (40, True, 0)


def test_a_scenario_makes_a_rare_bug_common(vote_not_stored, system):
    assert search(system, 10, patterns_of("raft")["restart_after_voting"]).counts.hits.total() == 10


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "move",
    [
        {"do": "write", "args": {"kye": "y"}},
        {"do": "write", "node": "down", "every": True},
        {"do": "partition", "peer": "down"},
        {"do": "retry"},
    ],
    ids=str,
)
def test_a_phase_counts_only_if_its_actions_were_carried_out_or_optional(version, move):
    system = system_of(Puppet(actions=["write", "retry"]))
    for optional in (False, True)[:version]:
        phases = [{"steps_max": 0}, {"actions": [move | {"optional": optional}], "steps_max": 0}, {"steps_max": 0}]
        scenario = parse_scenario(json.dumps(EXAMPLE | {"version": version, "phases": phases}))
        assert search(system, 1, scenario).counts.phases == {(scenario.name, 3 if optional else 1): 1}


def test_a_timer_that_the_target_lacks_does_not_count_as_fired():
    scenario = parse_scenario(json.dumps(EXAMPLE | {"phases": [{"actions": [{"do": "tick"}]}]}))
    assert "no timer" in diagnose(scenario, system_of(Puppet()), never)


def test_the_arguments_that_version_1_ignored_are_dropped():
    actions = [
        {"do": "crash", "args": {"lose": "all"}},
        {"do": "write", "mid_step": True, "args": {"key": "y", "cut": ""}},
    ]
    scenario = parse_scenario(json.dumps(EXAMPLE | {"version": 1, "phases": [{"actions": actions}]}))
    assert [move.args for move in scenario.phases[0].actions] == [{}, {"key": "y"}]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"version": 3}, "Upgrade Counterpoint"),
        ({"format": "x"}, "This is not a scenario"),
        ({"pack": "rat"}, "Did you mean 'raft'?"),
        ({"expect": "agrement"}, "Did you mean 'agreement'?"),
        ({"colour": 1}, "colour: There is no such key"),
        ({"config": {"faulty": 1}}, "no node lies"),
        ({"config": {"twins": True}}, "outside the fault model"),
        ({"phases": [{"actions": [{"do": "forget", "node": "faulty"}]}]}, "nodes may stop but never lie"),
        ({"phases": [{"filters": [{"do": "rewrite"}]}]}, "outside the fault model"),
        ({"phases": [{"filters": [{"do": "drop", "types": ["apend"]}]}]}, "phases[0].filters[0]: There is no type"),
        ({"phases": [{"actions": [{"do": "crash", "node": "old"}]}]}, "no trait or name 'old'"),
        ({"phases": [{"actions": [{"do": "swap", "args": {"old_peer": "boss"}}]}]}, "no trait or name 'boss'"),
        ({"phases": [{"actions": [{"do": "retry", "args": {"op": 1}}]}]}, "has as its `op_as`"),
        ({"phases": [{"actions": [{"do": "crash", "args": {"lose": 1}}]}]}, "crash takes no argument"),
        ({"phases": [{"actions": [{"do": "restart", "args": {"lose": -1}}]}]}, "'lose' is a count"),
        ({"phases": [{"until": {}}]}, "either `node` or `message`"),
        ({"phases": [{"steps_max": 10**9}]}, "phases[0].steps_max"),
    ],
)
def test_a_wrong_scenario_is_refused_with_the_reason(change, said):
    with pytest.raises(CounterpointError, match=re.escape(said)):
        parse_scenario(json.dumps(EXAMPLE | change))


@pytest.mark.parametrize(
    ("phase", "said"),
    [
        ({"until": {"node": "down"}, "steps_max": 40}, 'until, {"node":"down"}. It never holds.'),
        ({"actions": [{"do": "write", "args": {"key": 1}}]}, "'key' does not fit"),
        ({"actions": [{"do": "restart"}]}, 'actions[0], {"do":"restart"}. No node that fits is down.'),
        (
            {"actions": [{"do": "tick"}, {"do": "pick", "node": "old !up"}]},
            'actions[1], {"do":"pick","node":"old !up"}',
        ),
        ({"actions": [{"do": "write", "args": {"kye": "y"}}]}, "write takes key (str), and 'kye' does not fit."),
    ],
)
def test_a_scenario_that_sticks_says_where_with_the_nodes_and_a_run(system, phase, said):
    shown = diagnose(parse_scenario(json.dumps(EXAMPLE | {"phases": [EXAMPLE["phases"][0], phase]})), system, never)
    assert "Runs stick at phases[1]." in shown and said in shown
    assert re.search(r"n\d: up leader.*term 1", shown) and re.search(r"1 n\d fires its election timer: ", shown)
    assert len(shown.splitlines()) < 30


def test_a_scenario_chooses_every_argument():
    program("go")
    actions = [
        {"do": "swap", "node": "old", "args": {"peer": "n3", "old_peer": "n1"}},
        {"do": "read", "node": "old", "args": {"key": "y"}, "op_as": "first"},
        {"do": "read", "node": "old", "times": 3},
        {"do": "retry", "node": "old", "args": {"op": "first"}},
        {"do": "tick", "node": "old", "mid_step": True, "args": {"timer": "heartbeat", "cut": 1}},
        {"do": "restart", "args": {"lose": 0}},
    ]
    phases = [{"actions": [{"do": "timeout", "node": "n0"}], "until": {"node": "leader settled", "as": "old"}}]
    config = {"nodes": [4], "knobs": {"spares": 1, "ready": "eager", "HeartbeatTick": 1, "leases": False}}
    scenario = EXAMPLE | {"config": config, "phases": [*phases, {"actions": actions, "steps_max": 0}]}
    with closing(resolve("etcd-raft@v3.7.0").open()) as driver:
        system, scenario = system_of(driver), parse_scenario(json.dumps(scenario))
        for random in map(Random, range(5)):
            execution = Execution(system, draw_config(system, scenario, random))
            assert Director(Scheduler(execution, random)).play(scenario) == 2
            swap, read, *_, retry, tick, restart = execution.cluster.steps[-8:]
            assert (swap.args, retry.args, tick.cut, restart.args) == ({"peer": 3, "old_peer": 1}, read.args, 1, None)
            assert read.args["key"] == "y"


def test_a_scenario_beyond_the_targets_promises_is_refused(adapter):
    phases = [{"actions": [{"do": "timeout", "mid_step": True}]}]
    Path("scenario.json").write_text(json.dumps(EXAMPLE | {"phases": phases}))
    done = cli("hunt", adapter, "--scenario", "scenario.json")
    assert (done.exit_code, "does not promise to survive 'crash_mid_step'" in done.stderr) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_scenario_reads_the_same_however_it_was_saved(tmp_path, encoding):
    text = json.dumps(EXAMPLE | {"hypothesis": "Ä leader → 分区"}, indent=2, ensure_ascii=False)
    (path := tmp_path / "my scenario.json").write_bytes(f"{text}\n\n\n".replace("\n", "\r\n").encode(encoding))
    assert load_scenario(path) == parse_scenario(text)
