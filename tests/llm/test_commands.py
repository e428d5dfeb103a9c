"""Every command that uses a model, against each provider's API."""

import json
import signal
import stat
from itertools import pairwise
from pathlib import Path

import pytest
from clients import obey
from designer.test_design import GOOD, TASK, TOPOLOGY
from forks import fork_command
from hosted import OUTPUT_LIMIT, Fail, Provider, Say
from hunter.agents.scripts import hypothesis, survey
from support import ROOT, cli, outside

from counterpoint.llm import conversation

GALLERY = ROOT / "src" / "counterpoint" / "gallery"
CUT = Say(call=("work", {"result": "half a"}), thinking=OUTPUT_LIMIT)
TEAM = """
@agent
def writer():
    for _ in range(3):
        work("write")
        decide("Good?")
        send(writer, "note")
        receive(writer)
"""
COMMANDS = {
    "design": ["design", TASK, "--out", "out"],
    "repair": ["repair", "stuck.py", "--rounds-max", 5],
    "run": ["run", "team.py", "--crashes", 1],
    "hunt": ["hunt", "pysyncobj@0.3.15", "--jobs", 1, "--out", "out"],
    "evaluate runs": ["evaluate", "runs", GALLERY / "paper_sections"],
    "evaluate hunt": ["evaluate", "hunt", ROOT / "examples/epaxos/adapter.py", "--runs-max", 1, "--jobs", 1],
    "evaluate design": ["evaluate", "design", GALLERY / "paper_sections"],
}


@pytest.fixture(autouse=True)
def files(quick):
    Path("team.py").write_text(TEAM)
    Path("stuck.py").write_text("@agent\ndef solo():\n    assert False\n")


def obedient(request):
    tool, arguments = obey(json.loads(request.said)["next"])
    arguments = {key: value for key, value in arguments.items() if key not in ("name", "step")}
    return Say(call=(tool, arguments), thinking=20_000)


def exchanges(path):
    assert stat.S_IMODE(Path(path).stat().st_mode) == 0o600
    return list(map(json.loads, Path(path).read_text().splitlines()))


@pytest.mark.parametrize(
    "command", [pytest.param(each, marks=[pytest.mark.slow] * ("hunt" in each)) for each in COMMANDS]
)
@pytest.mark.parametrize(
    ("api", "reply", "words", "requests"),
    [
        ("messages", CUT, "cut off", 2),
        ("responses", Say(refused=True), "refused to answer", 1),
        ("chat", Fail("quota"), "used up", 1),
    ],
)
@pytest.mark.slow
def test_a_command_stops_and_says_why(command, api, reply, words, requests):
    with Provider(api, [reply]) as provider:
        result = cli(*COMMANDS[command], *provider.flags)
    assert words in " ".join(result.output.split())
    assert [request.limit for request in provider.requests] == [OUTPUT_LIMIT] * requests
    assert result.exit_code in (2, 3)


def test_a_halted_run_says_how_its_model_goes_on():
    with Provider("chat", [CUT]) as provider:
        said = " ".join(cli("run", "team.py", *provider.flags).stdout.split())
    assert "To go on: give this command again, with --resume team-" in said


@pytest.mark.parametrize(
    ("model", "variable"), [("anthropic:claude-sonnet-5-5", "ANTHROPIC_API_KEY"), ("openai:gpt-5.5", "OPENAI_API_KEY")]
)
def test_a_missing_key_is_named_with_the_way_that_needs_none(model, variable, monkeypatch):
    for name in (variable, "ANTHROPIC_AUTH_TOKEN", "OPENAI_BASE_URL", "COUNTERPOINT_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    done = cli(*COMMANDS["design"], "--model", model)
    said = " ".join(done.stderr.split())
    assert done.exit_code == 2 and f"{variable} is not set" in said and "agent:gemini" in said
    assert "PROVIDER:NAME" not in said and "pydantic" not in said.lower()


def test_a_run_halts_on_a_cut_reply_and_goes_on_with_its_transcript(api):
    Path("said.jsonl").write_text("")
    words = ["run", "team.py", "--transcript", "said.jsonl", "--json"]
    with Provider(api, [CUT]) as provider:
        halted = json.loads(cli(*words, "--crashes", 1, *provider.flags).stdout)
    assert (halted["status"], halted["steps"], halted["agents"][0]["state"]) == ("halted", 0, "ready")
    with Provider(api, obedient) as provider:
        assert cli(*words, "--resume", halted["run"], *provider.flags).exit_code == 0
    assert [each["finish_reason"] == "length" for each in exchanges("said.jsonl")] == [True] * 2 + [False] * 6
    assert all(later.cached == earlier.size for earlier, later in pairwise(provider.requests))


def test_a_player_that_reads_much_keeps_its_step_and_a_bounded_history(monkeypatch):
    monkeypatch.setattr(conversation, "CHARACTERS_MAX", 50_000)
    Path("big.txt").write_text("x" * 20_000)
    reading = Say(call=("read_file", {"path": "big.txt"}))
    with Provider("messages", lambda request: reading if len(provider.requests) % 5 else obedient(request)) as provider:
        assert cli("run", "team.py", *provider.flags).exit_code == 0
    assert len(provider.requests) == 30
    assert max(request.size for request in provider.requests) < 55_000


def test_a_player_is_told_of_a_call_that_is_not_for_its_step():
    script = [("decide", {"option": "True"}), ("work", {"result": ""}), ("write_file", {"path": "a", "content": ""})]
    with Provider("chat", [*(Say(call=call) for call in script), Fail("key")]) as provider:
        assert json.loads(cli("run", "team.py", "--json", *provider.flags).stdout)["steps"] == 1
    assert "Yours is: Do the work write" in provider.requests[1].blocks[-1]
    assert "Yours is: Decide" in provider.requests[3].blocks[-1]
    assert not Path("a").exists()


def test_a_design_has_each_exchange_once_after_an_attempt_that_failed(api):
    with Provider(api, [Fail("key"), Say(json.dumps(TOPOLOGY)), Say(GOOD, thinking=30_000)]) as provider:
        assert [cli(*COMMANDS["design"], *provider.flags).exit_code for _ in range(2)] == [2, 0]
    assert ["error" in each for each in exchanges("out/transcript.jsonl")] == [True, False, False]


def test_a_hunt_goes_on_past_an_idea_that_was_refused():
    outside("PySyncObj, from the package index")
    idea = hypothesis("one_leader_per_term")
    script = [*(Say(f"```json\n{json.dumps(each)}\n```") for each in (survey(), idea)), Say(refused=True)]
    words = [*COMMANDS["hunt"], "--hypotheses-max", 1, "--json"]
    with Provider("messages", script) as provider:
        first, resumed = (cli(*words, *more, *provider.flags) for more in ([], ["--resume"]))
    [attempt] = json.loads(resumed.stdout)["attempts"]
    assert (first.exit_code, resumed.exit_code, len(provider.requests)) == (3, 3, 3)
    assert (attempt["status"], "refused to answer" in attempt["note"]) == ("untested", True)
    assert json.loads(resumed.stdout)["usage"]["cached_tokens"] == sum(each.cached // 4 for each in provider.requests)
    assert len(exchanges("out/transcripts/001-testgen.jsonl")) == 1


@pytest.mark.parametrize(
    ("command", "more", "reply", "transcript"),
    [
        ("run", ["--transcript", "said.jsonl"], Say(call=("list_files", {})), "said.jsonl"),
        ("design", [], Say("no topology"), "out/transcript.jsonl"),
        ("hunt", [], Say(call=("list_files", {})), "out/transcripts/000-orchestrator.jsonl"),
    ],
)
@pytest.mark.slow
def test_a_transcript_outlasts_sigkill(command, more, reply, transcript):
    def script(request):
        if len(provider.requests) == 2:
            child.kill()
        return reply

    with Provider("chat", script) as provider:
        child, output = fork_command(*COMMANDS[command], *more, *provider.flags)
        with output:
            child.join(120)
    assert child.exitcode == -signal.SIGKILL
    assert len(exchanges(transcript)) == 1


def test_a_transcript_that_cannot_be_written_costs_no_request_and_leaves_no_run():
    with Provider("chat", obedient) as provider:
        result = cli("run", "team.py", "--transcript", "team.py/said.jsonl", *provider.flags)
    assert (result.exit_code, provider.requests, Path(".counterpoint").exists()) == (2, [], False)
