"""Each cheat is verified by the checker, and stands beside an honest twin that conforms."""

import json
import random
import re

import pytest
from support import ROOT, cli, protocol, seeds

from counterpoint import CounterpointError, Limits, Topology, check, conform, guide, load_topology, loads
from counterpoint.designer.feasibility import contradictions
from counterpoint.designer.unchecked import not_checked
from counterpoint.graphs import components, reachable

SAMPLES = ROOT / "tests/promises/samples"
TEAM, WANTED = (SAMPLES / "protocol-2.py").read_text(), SAMPLES / "topology-2.json"


def objections(text, **topology):
    compiled = protocol(text)
    assert check(compiled).verified
    agents = [{"name": name} for name in dict.fromkeys(each["agent"] for each in topology["work"])]
    result = conform(compiled, Topology.model_validate({"agents": agents, **topology}))
    assert result.verified == (not result.objections)
    return " | ".join(result.objections)


@pytest.mark.parametrize(("second", "objection"), [("[Lock()]", "db_0 and db[0] cannot all"), ("[db_0]", "")])
def test_two_locks_do_not_pass_for_one(second, objection):
    text = f"""
        db_0 = Lock()
        db = {second}
        @agent
        def a():
            with db_0:
                work("x", uses=[db_0])
        @agent
        def b():
            with db[0]:
                work("y", uses=[db[0]])
    """
    work = [{"name": "x", "agent": "a", "uses": ["db_0"]}, {"name": "y", "agent": "b", "uses": ["db_0"]}]
    assert objections(text, resources=[{"name": "db_0", "kind": "lock"}], work=work).partition(" stand")[0] == objection


def test_two_agents_do_not_pass_for_one():
    text = "@agent\ndef a_0():\n    work('x')\n@agent(count=1)\ndef a(i):\n    work('y')"
    assert "a_0 and a[0] cannot all" in objections(text, work=[{"name": name, "agent": "a_0"} for name in "xy"])


CONDITIONS = [("receive(b, 'never', timeout=0)", False), ("decide('So?')", True)]
X, Y = {"name": "x", "agent": "a"}, {"name": "y", "agent": "b"}


@pytest.mark.parametrize(("condition", "is_kept"), CONDITIONS)
def test_a_channel_counts_only_if_a_run_uses_it(condition, is_kept):
    text = f"@agent\ndef a():\n    work('x')\n    if {condition}:\n        send(b, 'report')\n"
    text += "@agent(discards=['report'])\ndef b():\n    work('y')"
    found = objections(text, work=[X, Y], channels=[{"sender": "a", "receiver": "b", "labels": ["report"]}])
    assert found == ("" if is_kept else "in no run is it so that a sends report to b")


@pytest.mark.parametrize(("condition", "is_kept"), CONDITIONS)
def test_a_loop_counts_only_if_runs_go_round_it(condition, is_kept):
    text = f"@agent\ndef a():\n    while work('x') and {condition}:\n        pass\n@agent\ndef b():\n    work('y')"
    found = objections(text, work=[X | {"repeats": True}, Y])
    assert found.endswith("so that a can repeat x without a limit") != is_kept


@pytest.mark.parametrize(
    ("held", "size", "objection"),
    [("gpus", 3, "must hold 2 slots of gpus"), ("gpus, gpus", 3, None), ("gpus", 1, "no protocol can keep")],
)
def test_a_pool_is_held_once_for_each_slot(held, size, objection):
    text = f"gpus = Pool({size})\n@agent\ndef a():\n    with {held}:\n        work('train', uses=[gpus])"
    work = [{"name": "train", "agent": "a", "uses": ["gpus", "gpus"]}]
    found = objections(text, resources=[{"name": "gpus", "kind": "pool", "size": size}], work=work)
    assert objection in found if objection else not found


@pytest.mark.parametrize(
    ("takes", "size", "objection"), [(1, 2, "2 times take(parts)"), (2, 2, None), (1, 1, "no protocol can keep")]
)
def test_a_stock_is_taken_once_for_each_unit(takes, size, objection):
    text = f"parts = Stock({size})\n@agent\ndef a():\n    for _ in range({takes}):\n        take(parts)\n    work('x')"
    work = [{"name": "x", "agent": "a", "takes": ["parts", "parts"]}]
    found = objections(text, resources=[{"name": "parts", "kind": "stock", "size": size}], work=work)
    assert objection in found if objection else not found


def test_what_design_calls_impossible_does_not_conform():
    text = "parts = Stock(2)\n@agent\ndef a():\n    while take(parts, 0):\n        work('x')"
    work = [{"name": "x", "agent": "a", "takes": ["parts"], "repeats": True}]
    found = objections(text, resources=[{"name": "parts", "kind": "stock", "size": 2}], work=work)
    assert found.startswith("no protocol can keep the topology: x may be repeated without a limit")


def test_a_protocol_with_every_addition_conforms_and_says_what_is_not_checked():
    result = conform(loads(TEAM), WANTED)
    assert (result.verified, result.not_checked) == (
        True,
        ("The notes stay short.", "What follows more:yes or more:no."),
    )


@pytest.mark.parametrize(
    ("edits", "objection"),
    [
        ({'goal("merge", each=tasks)': ""}, "goal('merge', each=tasks) is missing"),
        ({'goal("page", when="deploy:failed")': 'goal("page", "deploy")'}, "when='deploy:failed') is missing"),
        ({'"review"': '"check"'}, "must be declared as Board('todo', 'review')"),
        ({"while decide": "if decide"}, "any number of items can be posted"),
        ({'send(lead, "fyi")': 'send(lead, "fyi")\n        decide("?") and post(tasks)'}, "developer may not post"),
        ({"with cores, cores,": "with cores,"}, "must hold 2 slots of cores"),
        ({"cores, notes.shared:": "cores, notes:"}, "developer only reads under notes"),
        ({', based_on=["read"]': ""}, "lacks read in its `based_on`"),
        ({"may_fail=True, at_most=1": "may_fail=True, at_most=2"}, "deploy of lead must have at_most=1"),
        ({'tools=["push"]': "tools=[]"}, "lacks push in its `tools`"),
        ({'work("read",': 'work("read", tools=["push"],'}, "read of lead may not have the tool push"),
        ({'work("read",': 'work("read", on=task,'}, "read of lead must not be on an item"),
        ({', after=["build"]': ""}, "the decision verdict of lead lacks build"),
        (
            {
                '"approve", "revise"': '"approve", "revise", "skip"',
                '== "revise"': '== "revise" or not work("verdict:approve", on=task)',
            },
            "verdict:approve is not lead's work",
        ),
        ({'work("page"': 'decide("?", name="more")\n        work("page"'}, "more is not pager's decision"),
        ({'work("page"': 'work("nap")\n        work("page"'}, "the work nap of pager is not in the topology"),
        ({'after=["deploy:failed"])': 'after=["deploy:failed"])\n        break'}, "pager never closes"),
        ({"@agent(reliable=True)\ndef dev": "@agent(reliable=True, service=True)\ndef dev"}, "developer has to finish"),
        (
            {
                'send(lead, "fyi")': "pass",
                "def developer():": 'def developer():\n    send(lead, "fyi")',
                '["fyi"]': '["fyi"], inbox=1',
            },
            "no `inbox`",
        ),
    ],
)
def test_each_addition_is_held_to(edits, objection):
    text = TEAM
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    result = conform(loads(text), WANTED)
    assert result.check.verified
    assert objection in " | ".join(result.objections)


def test_a_goal_with_when_does_not_pass_for_one_without():
    text = "goal('x', when='y')\n@agent\ndef a():\n    if decide('?'):\n        work('y')\n        work('x')"
    assert objections(text, work=[X, X | {"name": "y"}], goals=[["x"]]) == "goal('x') is missing"


@pytest.mark.parametrize(("header", "is_kept"), [("for _ in range(9)", False), ("while decide('More?')", True)])
def test_a_limit_that_a_peer_imposes_is_noticed(header, is_kept):
    text = "@agent\ndef a():\n    while receive(b).label == 'again':\n        work('x')\n        send(b, 'done')\n"
    text += f"@agent\ndef b():\n    {header}:\n        send(a, 'again')\n        receive(a)\n"
    text += "    send(a, 'stop')\n    work('y')"
    assert bool(objections(text, work=[X | {"repeats": True}, Y])) != is_kept


@pytest.mark.parametrize(("column", "is_kept"), [("second", False), ("first", True)])
def test_work_repeats_on_an_item_only_if_the_same_item_can_come_back(column, is_kept):
    text = f"""
        b = Board("first", "second")
        @agent
        def a():
            while decide("More?"):
                post(b)
            close(b)
            for item in claim(b, "first"):
                if not work("x", on=item, may_fail=True):
                    move(item, "{column}")
        @agent
        def other():
            for item in claim(b, "second"):
                pass
            work("y")
    """
    work = [X | {"on": "b", "repeats": True, "may_fail": True}, Y | {"agent": "other"}]
    decisions = [{"agent": "a", "question": "More?", "options": ["yes", "no"]}]
    found = objections(text, work=work, boards=[{"name": "b", "posted_by": ["a"]}], decisions=decisions)
    assert found == ("" if is_kept else "it must be so that a can repeat x on one item without a limit")


@pytest.mark.parametrize("is_stated", [False, True])
def test_only_the_topology_can_lift_a_ban(is_stated):
    text = "@agent\ndef a():\n    work('x')\n    work('reset', undoes=['x'])\n    work('y')"
    work = [X, X | {"name": "reset", "undoes": ["x"] * is_stated}, X | {"name": "y"}]
    found = objections(text, work=work, outcomes=[{"when": "x", "never": ["y"]}])
    assert found == ("" if is_stated else "y must never follow x, but in some run it does")


def test_version_1_lets_a_protocol_add_and_lists_that_with_its_assumptions():
    topology = Topology(agents=[{"name": "a"}], work=[X], assumptions=["Rejects are archived."])
    result = conform(protocol("@agent\ndef a():\n    work('x')\n    if decide('On?'):\n        work('z')"), topology)
    assert (topology.version, result.verified) == (1, True)
    assert result.not_checked == (
        "Assumed: Rejects are archived.",
        "In which runs x is done. No goal, outcome or `after` asks for it.",
        "The protocol adds work of its own: z.",
        'The protocol adds a decision of its own: "On?"',
    )


def test_a_comparison_that_reaches_a_limit_is_inconclusive():
    text = "@agent\ndef a():\n    work('x')\n@agent\ndef b():\n    work('y')"
    topology = Topology(agents=[{"name": "a"}, {"name": "b"}], work=[X, Y], outcomes=[{"when": "x", "never": ["x"]}])
    limits = Limits(states_max=check(protocol(text)).states)
    assert conform(protocol(text), topology).verified
    assert conform(protocol(text), topology, limits=limits).to_json()["verdict"] == "inconclusive"


def test_the_command_takes_the_flags_of_check(tmp_path):
    (team := tmp_path / "team.py").write_text(TEAM)
    flags = ["--no-reduce", "--no-timeouts", "--jobs", 1, "--crashes", 1, "--explain", "--json"]
    report = json.loads(cli("conform", team, WANTED, *flags).stdout)
    assert (report["verdict"], report["not_checked"][0]) == ("verified", "The notes stay short.")
    assert "When lead fails at deploy, page must follow." in [each["text"] for each in report["consequences"]]
    assert "endless" in cli("conform", team, WANTED, "--strict").stdout
    assert "deadlock" in cli("conform", team, WANTED, "--items-max", 2).stdout
    team.write_text(TEAM.replace('goal("merge", each=tasks)', ""))
    run = cli("conform", team, WANTED, "--sarif", tmp_path / "out.sarif", "--html", tmp_path / "out.html")
    (alert,) = json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"]
    assert (run.exit_code, alert["ruleId"], "departs" in (tmp_path / "out.html").read_text()) == (1, "departs", True)


def test_fewer_crashes_than_the_topology_has_are_refused():
    task = ROOT / "src/counterpoint/gallery/ci_cd"
    run = cli("conform", task / "protocol.py", task / "requirements.json", "--crashes", 0)
    assert (run.exit_code, "Leave out --crashes" in run.stderr) == (2, True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 2', '"version": 3', "Upgrade Counterpoint"),
        ('"version": 2', '"version": 1', 'Write "version": 2'),
        ('"after": ["verdict:approve"]', '"after": ["verdict:aprove"]', "Did you mean 'verdict:approve'"),
        ('"after": ["deploy:failed"]', '"after": ["z:ok"]', 'A fact is "NAME:OPTION"'),
        ('"never": ["merge"]', '"never": ["more:no"]', "take only work"),
        ('"then": ["build"]', '"never": ["merge"]', "`never` cannot follow an item's"),
        ('"then": ["build"]', '"then": ["build", "page"]', "Split the list"),
        ('"then": ["build"]', '"then": []', "requires nothing"),
        ('"after": ["deploy:failed"]', '"after": ["merge"]', "Add `on`"),
        ('"goals": [["merge"]]', '"goals": [["deploy"]]', "is not done on its items"),
        ('"uses": ["notes"]', '"uses": []', "`based_on` needs a lock"),
        ('"based_on": ["read"]', '"based_on": ["page"]', "which lead does not do"),
        ('{"cores": 2}', '{"notes": 2}', "no pool is named 'notes'"),
        ('"name": "more"', '"name": "deploy"', "Give each its own name"),
        ('"at_most": 1', '"at_most": 0', "greater than or equal to 1"),
    ],
)
def test_a_bad_topology_is_refused_with_what_to_do(old, new, message, tmp_path):
    text = json.dumps(json.loads(WANTED.read_text()))
    assert old in text
    (tmp_path / "topology.json").write_text(text.replace(old, new))
    with pytest.raises(CounterpointError, match=re.escape(message)):
        load_topology(tmp_path / "topology.json")


@pytest.mark.parametrize(
    ("first", "second", "choice"),
    [
        ({"may_fail": True, "at_most": 2}, {"after": ["x"]}, "x may fail at every attempt"),
        ({"may_fail": True}, {"after": ["x"]}, None),
        ({}, {"after": ["v:yes", "v:no"]}, "only one is true at a time"),
        ({"after": ["v:yes"]}, {}, "can never start"),
        ({"takes_over": True}, {}, "nobody crashes"),
    ],
)
def test_what_no_protocol_can_meet(first, second, choice):
    decision = {"name": "v", "agent": "a", "question": "?", "options": ["yes", "no"], "after": ["x"]}
    work = [X | first, X | {"name": "y"} | second]
    found = " ".join(contradictions(Topology(agents=[{"name": "a"}], work=work, decisions=[decision], goals=[["y"]])))
    assert choice in found if choice else not found


def test_the_topology_of_the_guide_has_a_protocol():
    topology = Topology.model_validate_json(re.search(r"```json\n(.*?)```", guide.page("topology"), re.DOTALL)[1])
    text = """
        notebook, hoods, reagent = Lock(files=["notes/**"]), Pool(3), Stock(2)
        goal("sign", "call-off")
        goal("purity:pure", "purity:impure", when="make")
        goal("sign", when="purity:pure")
        goal("call-off", when="purity:impure")
        @agent
        def chemist():
            for _ in range(2):
                take(reagent)
                with notebook, hoods, hoods:
                    if made := work("make", uses=[notebook, hoods], may_fail=True, at_most=2):
                        break
            send(lead, "made" if made else "none")
        @agent
        def lead():
            made = receive(chemist).label == "made"
            if made and decide("Pure?", "pure", "impure", name="purity", after=["make"]) == "pure":
                with notebook.shared:
                    work("sign", uses=[notebook.shared], after=["purity:pure"], excludes=["call-off"])
            else:
                work("call-off")
    """
    assert conform(protocol(text), topology).verified


def test_components_are_those_of_mutual_reachability():
    for seed in seeds(100):
        rng = random.Random(seed)
        graph = {vertex: rng.sample(range(8), rng.randint(0, 2)) for vertex in range(8)}
        found, reach = components(graph), {vertex: reachable([vertex], graph.get) for vertex in graph}
        assert all((found[a] == found[b]) == (a in reach[b] and b in reach[a]) for a in graph for b in graph)


@pytest.mark.parametrize(
    ("steps", "conforms"),
    [("ask report ship", True), ("report ship ask", False), ("report ship ask report", False), ("report ship", False)],
)
def test_the_guides_way_to_say_after_the_verdict_whichever_it_is(steps, conforms):
    code = {
        "ask": 'decide("Go?", "go", "stop", name="verdict")',
        "report": 'work("report", at_most=1)',
        "ship": 'work("ship", after=["report"])',
    }
    text = f"""
        goal("verdict:go", "verdict:stop")
        goal("report", when="verdict:go")
        goal("report", when="verdict:stop")
        @agent
        def a():
            if decide("In a hurry?", name="hurry"):
                {"; ".join(map(code.get, steps.split()))}
            else:
                {"; ".join(code.values())}
    """
    topology = Topology(
        version=2,
        agents=[{"name": "a"}],
        decisions=[
            {"agent": "a", "question": "In a hurry?", "options": ["yes", "no"], "name": "hurry"},
            {"agent": "a", "question": "Go?", "options": ["go", "stop"], "name": "verdict"},
        ],
        work=[X | {"name": "report", "at_most": 1}, X | {"name": "ship", "after": ["report"]}],
        outcomes=[{"when": f"verdict:{option}", "then": ["report"]} for option in ("go", "stop")],
        goals=[["verdict:go", "verdict:stop"]],
    )
    result = conform(protocol(text), topology)
    assert (result.verified, result.check.verified) == (conforms, conforms)


@pytest.mark.parametrize(
    ("after", "bans", "is_listed"), [([], ["stop"], True), (["report"], ["stop"], False), ([], ["go", "stop"], False)]
)
def test_a_ban_that_the_work_need_not_wait_for_is_listed_as_not_checked(after, bans, is_listed):
    topology = Topology.model_validate(
        {
            "version": 2,
            "agents": [{"name": "lead"}],
            "decisions": [{"agent": "lead", "question": "Go?", "options": ["go", "stop"], "name": "verdict"}],
            "work": [
                {"name": "report", "agent": "lead", "after": ["verdict:go"]},
                {"name": "deploy", "agent": "lead", "after": after},
            ],
            "outcomes": [{"when": f"verdict:{option}", "never": ["deploy"]} for option in bans],
        }
    )
    assert any(each.startswith("That verdict is decided before deploy.") for each in not_checked(topology)) == is_listed


def test_a_goal_that_the_check_could_not_judge_is_listed(tmp_path):
    text = "goal('x')\n@agent\ndef a():\n    work('x')\n@agent(service=True)\ndef desk():\n    while True:\n"
    (team := tmp_path / "team.py").write_text(f"{text}        receive(a, timeout=60)\n")
    topology = Topology(version=2, agents=[{"name": "a"}, {"name": "desk", "service": True}], work=[X], goals=[["x"]])
    (wanted := tmp_path / "topology.json").write_text(topology.dumps())
    assert conform(team, wanted).not_checked[0].startswith("The goal on line 1")
    assert cli("conform", team, wanted).stdout.count("The goal on line 1") == 1
