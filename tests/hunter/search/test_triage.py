"""One bug is one finding, two bugs are two, and a report says where to look."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from code_scanning import accepted_run
from hunter.systems import Script, never, search

from counterpoint import hunt, replay
from counterpoint.hunter.packs import load_pack
from counterpoint.hunter.scenarios.loading import patterns_for
from counterpoint.hunter.search.batches import Batch, SearchResult
from counterpoint.hunter.search.confirmation import Confirmation
from counterpoint.hunter.search.jobs import Confirm, Shrink
from counterpoint.hunter.search.known import KnownRuns
from counterpoint.hunter.search.triage import Triage, bucket_of
from counterpoint.hunter.search.work_queue import WorkQueue
from counterpoint.hunter.simulator.cluster import Signature, Violation
from counterpoint.hunter.simulator.replay import Counterexample, finish
from counterpoint.hunter.simulator.steps import Config, MessageName, Schedule, Step
from counterpoint.hunter.simulator.symptoms import Symptom, symptoms_of


def example(*symptoms, steps=("timer",), grade="internal"):
    """The first symptom is an anomaly if its name is no invariant."""
    symptoms = [Symptom(*each.split(" ", 1)) for each in symptoms]
    broken = [Violation(Signature(each.name, ""), grade, "", 1) for each in symptoms if each.name != "drops_entries"]
    schedule = Schedule(Config(3, {}), tuple(Step(id, do) for id, do in enumerate(steps, 1)))
    return Counterexample(schedule, broken[-1], broken[0], tuple(symptoms))


def chosen(system, *examples):
    results = []
    for order in (examples, examples[::-1]):
        triage = Triage(load_pack("raft"), system.description)
        for each in order:
            triage.add(each)
        results.append({str(choice.bug): list(choice.examples) for choice in triage.chosen()})
    assert results[0] == results[1]
    return results[0]


def test_what_follows_one_cause_is_one_finding(system):
    assert chosen(
        system,
        example("drops_entries at append", "match_is_held at append"),
        example("drops_entries at append", "leader_completeness at vote_reply", steps=["timer"] * 3),
        example("term_monotonic at restart", steps=["restart"]),
        example("term_monotonic at restart", "agreement", steps=["restart"] * 2),
    ) == {
        "drops_entries at append": ["drops_entries-at-append", "leader_completeness-after-drops_entries-at-append"],
        "term_monotonic at restart": ["term_monotonic-with-restart", "agreement-after-term_monotonic-with-restart"],
    }


def test_one_invariant_can_have_several_bugs(system):
    found = chosen(
        system,
        example("commit_monotonic at append"),
        example("commit_monotonic at snapshot", steps=["timer"] * 2),
        example("commit_monotonic by itself", steps=[]),
        example("linearizable", steps=["retry"], grade="harm"),
        example("linearizable", steps=["transfer"], grade="harm"),
        example("linearizable", steps=["transfer", "restart"], grade="harm"),
    )
    assert sorted(found) == [
        *("commit_monotonic at append", "commit_monotonic at snapshot"),
        *("linearizable with retry", "linearizable with transfer"),
    ]
    assert len({names[0] for names in found.values()}) == 4


@pytest.mark.parametrize(
    ("do", "type", "detail"),
    [
        ("deliver", "read_reply", "at read_reply"),
        ("deliver", "ready", "by itself"),
        ("complete_storage", "append", "by itself"),
    ],
)
def test_only_a_message_of_the_protocol_tells_bugs_apart(system, do, type, detail):
    cluster = Script(system, Config(2, {})).cluster
    cluster.steps += [Step(1, "deliver", 0, 1, MessageName("vote", 0, 0)), Step(2, do, 0, 1, MessageName(type, 1, 0))]
    broken = Violation(Signature("term_monotonic", ""), "internal", "", 2)
    assert symptoms_of(cluster, [broken], 2) == (Symptom("term_monotonic", detail),)


def test_the_ways_in_which_a_voter_leaves_are_one_need(system):
    ways = [example("linearizable", steps=[way], grade="harm") for way in ("demote", "remove", "swap", "add")]
    assert sorted(chosen(system, *ways)) == ["linearizable with add", "linearizable with removal"]


def test_a_hit_without_a_fault_that_all_others_had_is_shrunk_too(system):
    queue, shrunk = WorkQueue(KnownRuns()), []
    queue.begin(0, None, (), 0.0, None)
    for steps in (["retry", "transfer"], ["retry", "transfer", "compact"], ["transfer", "compact"]):
        task, hit = queue.next(share_spent=0), example("linearizable", steps=steps, grade="harm")
        found = SearchResult(examples={bucket_of(system.pack, system.description, hit): hit})
        queue.done(task, found, 1.0, was_late=False)
        while not isinstance((task := queue.next(share_spent=0)).job, Batch):
            shrunk.append([step.do for step in task.job.example.schedule.steps])
        queue.done(task, SearchResult(), 1.0, was_late=False)
    assert shrunk == [["retry", "transfer"], ["transfer", "compact"]]


def test_a_finding_says_so_until_it_is_fully_shrunk(vote_not_stored, system):
    patterns = patterns_for(system.description)
    long = next(each for number in range(200) for each in search(system, [number], *patterns).examples.values())
    confirmation = Confirmation("mylib", system.pack, system.description, None, KnownRuns([], frozenset()))

    def is_marked_after(start, *, is_late):
        [shrunk, *_] = Shrink(start, is_new=True)(system, lambda: is_late)
        confirmation.shrunk(start, [shrunk], was_late=is_late)
        while job := confirmation.next_to_confirm(new_only=False):
            confirmation.replayed(job.example, replace(job, locates=False)(system, never))
        return shrunk, "Not fully shrunk" in dict(confirmation.findings()[0].facts)

    assert is_marked_after(long, is_late=True)[1]
    short, is_marked = is_marked_after(long, is_late=False)
    assert short.length < long.length and not is_marked
    assert [is_marked_after(short, is_late=each)[1] for each in (True, False)] == [True, False]


def test_the_fingerprint_is_in_every_report_and_the_other_schedules_replay(hunted):
    [finding] = (each for each in hunted.findings if each.invariant == "one_leader_per_term")
    assert (finding.cause, finding.fingerprint) == ("one_leader_per_term at vote_reply", "018a543d0aa0")
    assert json.loads(finding.file.read_text())["fingerprint"] == finding.fingerprint
    for file in (finding.file.with_suffix(".md"), Path("out/junit.xml"), Path("out/hunt.json")):
        assert finding.fingerprint in file.read_text()
    hashes = [each["partialFingerprints"] for each in accepted_run(Path("out/findings.sarif"))["results"]]
    assert finding.fingerprint in [each["counterpointBug/v1"] for each in hashes]
    assert {path.stem for path in Path("out/also").glob("*.json")} == {o.name for f in hunted.findings for o in f.also}
    assert all(replay(each.file).reproduced for each in finding.also[:1])


def test_a_hunt_of_a_python_library_says_what_code_it_ran(adapter):
    Path("mylib.py").write_text(f"{Path('mylib.py').read_text()}\n    def never(self):\n        return 1\n")
    code = hunt(adapter, runs_max=10, jobs=1).code
    assert code.functions_unreached == ("mylib.py: Node.never",)
    assert 0.8 < code.reached / code.points < 1 and code.runs


@pytest.fixture
def edited(adapter, monkeypatch):
    def edit(right, wrong):
        text = Path("mylib.py").read_text()
        Path("mylib.py").write_text(text.replace(right, wrong))
        return text[: text.index(right)].count("\n") + 1

    return edit


def test_the_suspects_hold_the_line_that_only_failing_runs_reach(adapter, edited):
    right = "        if self.vote in (None, sender) and"
    line = edited(right, f"        if self.vote not in (None, self.me):\n            self.vote = None\n{right}") + 1
    findings = hunt(adapter, runs_max=40, jobs=1, knobs={"nodes": 3}).findings
    [finding] = (each for each in findings if each.invariant == "one_leader_per_term")
    assert any(each.first_line <= line <= each.last_line and each.file == "mylib.py" for each in finding.suspects)


@pytest.mark.parametrize(
    ("right", "wrong", "cause", "shown"),
    [
        ("self.votes.add(sender)", "pass", "progress.no_leader amid votes", "gets vote_reply from"),
        ('elif name == "election":', "elif False:", "progress.no_leader in silence", "No message at all"),
    ],
)
def test_a_stall_says_what_it_is_stuck_in(edited, request, right, wrong, cause, shown):
    edited(right, wrong)
    system = request.getfixturevalue("system")
    [stall] = finish(Script(system, Config(3, {})).execution, heals=True).examples().values()
    assert str(stall.cause) == cause
    assert shown in "".join(Confirm(stall)(system, never).facts.values())


@pytest.mark.parametrize(("answers", "detail"), [(True, "in replication"), (False, "without answers")])
def test_a_follower_that_refuses_is_told_from_one_that_does_not_answer(system, answers, detail):
    cluster = Script(system, Config(2, {})).cluster
    leader, follower = cluster.nodes
    leader.state["log"] = ()
    cluster.view.logs[leader].update(1, 1, [(1, 1), (3, 3)])
    cluster.view.logs[follower].update(1, 1, [(1, 1), (2, 2)])
    tail = [Step(1, "deliver", 1, 0, MessageName("append", 0, 0))]
    tail += [Step(2, "deliver", 0, 1, MessageName("append_reply", 1, 0))] * answers
    assert cluster.view.obstacle(tail)[:2] == ("conflict_kept", detail)
