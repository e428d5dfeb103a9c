"""The players of `up`: when they are prompted, what they may do, and how they are stopped."""

import json
import re
import signal
import sys
import textwrap
import urllib.request

import psutil
import pytest
from offline.model import fake_agent
from offline.projects import eventually, git
from offline.script import choose, report, shell
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from support import ROOT, cli

from counterpoint import open_run
from counterpoint.files import write_files
from counterpoint.llm import access
from counterpoint.runtime.launch import coding_agent

pytestmark = pytest.mark.slow

SHELL, GREEN = ("--allow", "shell"), ("--with", "ci=command:true")
SOLO = """
    @agent
    def solo():
        work("write")
"""
PAIR = """
    @agent
    def writer():
        work("write")
        send(ci, "ready")
        receive(ci, "green", "red")
        work("end")
    @agent
    def ci():
        receive(writer, "ready")
        send(writer, "green" if work("test", may_fail=True) else "red")
"""
DESK = """
    @agent
    def clerk():
        work("approve")
        decide("Sure?")
        work("pay-back", after=["approve"], tools=["refund"])
"""
NAP, HANG = "sleep 3000.25", shell("sleep 3000")
DAEMON = shell(f"{sys.executable} -c \"import os; os.fork() or (os.setsid(), os.system('{NAP}'))\" >/dev/null 2>&1")


def naps(parent=None):
    """The processes of `DAEMON`, among a process's descendants."""
    try:
        return [each for each in (parent or psutil.Process()).children(recursive=True) if each.cmdline() == NAP.split()]
    except psutil.NoSuchProcess:
        return []


def gone(processes):
    return not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in processes)


def shop(folder):
    return "--mcp", f"{sys.executable} {ROOT}/tests/offline/shop.py {folder}/paid"


def test_a_piece_of_work_is_one_turn_and_neither_a_send_nor_a_wait_costs_a_request(team):
    played = team(PAIR, {"writer write": [report("Look at x.")]})
    ended = played.up("--with", "ci=command:cat; sleep 3; exit 1")
    assert (ended.code, ended.usage["requests"], ended.usage["output_tokens"]) == (0, 2, 40)
    assert len(played.model.requests) == 4  # For each piece of work, the report and the end of the turn.
    assert '"label": "red", "payload": "Exit code 1.' in played.heard("writer")
    assert "Look at x." in played.heard("writer")


def test_the_end_of_a_failed_programs_output_is_shown(team):
    ended = team(PAIR).up("--with", "ci=command:seq 1000; echo No module named slug; exit 2")
    assert re.search(r"\(failed\): Exit code 2\. \.\.\. [ \d]{300,400} 1000 No module named slug\n", ended.said)


def test_a_question_is_asked_again_below_the_progress_of_others(team, tmp_path):
    played = team('@agent\ndef boss():\n    decide("Go?")\n@agent\ndef ci():\n    work("test")\n')
    waits = f"ci=command:until [ -e {tmp_path}/asked ]; do sleep 0.05; done"
    with played.spawn("--with", "boss=person", "--with", waits, "--no-sandbox") as process:
        lines = iter(process.stderr.readline, "")
        heading = next(line for line in lines if line.startswith("[boss]"))
        (tmp_path / "asked").touch()
        assert "Your answer" not in next(line for line in lines if "work test" in line)
        assert next(line for line in lines if line.startswith("[boss]")) == heading
        assert process.communicate("yes\n")[0] and process.returncode == 0


def test_quick_steps_share_a_turn_and_a_repeated_call_takes_none(team, monkeypatch):
    monkeypatch.setattr(coding_agent, "_NEXT_STEP_SECONDS_MAX", 30)
    text = '@agent\ndef judge():\n    for _ in range(3):\n        decide("Again?")\n'
    bare = ("mcp", "counterpoint", "decide", {"option": "no"})
    plans = iter([[bare], [bare, choose("no", step=1), choose("yes")], [choose("yes")]])
    ended = team(text, {"judge decide": lambda step: next(plans)}, "stdio").up()
    assert ended.usage["requests"] == 1
    with open_run(ended.run) as run:
        assert [str(each.action) for each in run.entries() if each.action] == ["decide False", *["decide True"] * 2]


@pytest.mark.parametrize(("flags", "context"), [((), "You were stopped"), (("forgetful",), "Your last steps were")])
def test_an_agent_that_dies_is_restarted_with_its_context(team, flags, context):
    plans = {"writer write": [report("Plan B.")], "writer end": [("write", "x", "x"), ("die",), report()]}
    played = team(PAIR, plans, *flags)
    ended = played.up(*GREEN)
    assert (ended.code, ended.files["x"]) == (0, "x")
    assert context in played.heard("writer") and "work write" in played.heard("writer")


@pytest.mark.parametrize(
    ("plan", "requests", "reason"),
    [
        ([("say", "All done!")], 3, "after 2 reminders, it ended its turn without its step"),
        ([("die",)] * 9, 4, "after 3 restarts, python ended with exit code 9"),
        ([report(failed=True)] * 99, 13, "after 12 refusals"),
        ([("error", 429)], 1, "The quota is used up"),
    ],
)
def test_an_agent_that_gets_nowhere_halts_the_run(team, plan, requests, reason):
    played = team(SOLO, {"solo write": plan})
    ended = played.up()
    assert (ended.code, len(played.model.requests)) == (3, requests)
    assert reason in ended.reason


def test_a_conversation_that_fails_again_when_it_is_loaded_is_dropped(team):
    played = team(SOLO, {"solo write": [("error", 500), ("error", 500), report()]})
    run = played.up().run
    assert [played.resume(run).code for _ in range(2)] == [3, 0]
    assert ["You were stopped" in each for each in played.script.heard["solo"][:3]] == [False, True, False]


def test_a_reminder_is_enough(team):
    played = team(SOLO, {"solo write": [("say", "All done!"), report()]})
    assert played.up().code == 0
    assert "You have not taken your step" in played.heard("solo")


def test_an_agent_that_works_on_after_its_step_is_refused_and_stopped(team, monkeypatch):
    monkeypatch.setattr(coding_agent, "TURN_END_SECONDS_MAX", 2.5)
    ended = team(PAIR, {"writer write": [report(), ("write", "late", "x"), *[report()] * 100_000]}).up(*GREEN)
    assert (ended.code, "late" in ended.files, "did not end its turn" in ended.said) == (0, False, True)


@pytest.mark.parametrize("sandbox", [(), ("--no-sandbox",)])
def test_a_crashed_agent_is_stopped_before_its_lock_is_given_away(team, sandbox):
    text = """
        door = Lock()
        @agent
        def slow():
            with door:
                work("begin")
                send(other, "mine")
                work("write")
        @agent(reliable=True)
        def other():
            receive(slow, "mine", "crashed")
            with door:
                work("look")
    """
    seen = []
    plans = {
        "slow begin": [DAEMON, lambda: (seen.extend(eventually(naps)), report())[1]],
        "slow write": [HANG],
        "other look": [lambda: report(f"Gone: {gone(seen)}")],
    }
    ended = team(text, plans).up("--crashes", 1, "--deadline", "write=1", *SHELL, *sandbox)
    assert (ended.code, ended.agents[0]["state"], bool(seen)) == (0, "crashed", True)
    assert "missed its deadline of 1 s" in ended.said and "Gone: True" in ended.said


def test_work_that_may_fail_does_so_at_its_deadline(team):
    tries = (
        team(PAIR).up("--with", "ci=command:touch half; sleep 3000", "--deadline", f"test={2**n}") for n in range(8)
    )
    ended = next(each for each in tries if each.kept)  # On a busy machine, a short deadline comes before the start.
    assert (ended.code, "half" in ended.files, "half" in ended.kept) == (0, False, True)
    assert "work test (failed)" in ended.said


@pytest.mark.parametrize(
    ("flags", "limit", "reason"),
    [
        ((), ("--tokens-max", 200), "200 tokens"),
        (("priced",), ("--cost-max", 0.015), "0.015 dollars"),
        ((), ("--cost-max", 9), "price is not known"),
    ],
)
def test_a_spent_budget_halts_the_run_and_it_can_go_on(team, flags, limit, reason):
    played = team(PAIR, {}, *flags)
    stopped = played.up(*GREEN, *limit)
    assert (stopped.code, stopped.usage["requests"], reason in stopped.reason) == (3, 1, True)
    ended = played.resume(stopped.run)
    assert (ended.code, ended.usage["requests"]) == (0, 2)


def test_an_agent_that_goes_round_within_a_turn_is_stopped_by_the_budget(team):
    ended = team(SOLO, {"solo write": [("write", "x", "x")] * 100_000}).up("--tokens-max", 100)
    assert (ended.code, "100 tokens is spent" in ended.reason) == (3, True)
    assert ended.usage["input_tokens"] >= 1_000


@pytest.mark.parametrize(
    ("number", "sandbox"),
    [(signal.SIGINT, ()), (signal.SIGTERM, ("--no-sandbox",)), (signal.SIGKILL, ("--no-sandbox",))],
)
def test_a_signal_leaves_no_process_and_loses_no_work(team, number, sandbox):
    played = team(SOLO, {"solo write": [("write", "half", "x"), DAEMON, HANG, report()]})
    with played.spawn(*SHELL, *sandbox) as process:
        run, launcher = process.stderr.readline().split()[1].rstrip(","), psutil.Process(process.pid)
        eventually(lambda: len(played.model.requests) == 3 and naps(launcher))
        assert "Another `counterpoint up`" in cli("up", "--resume", run).stderr
        started = launcher.children(recursive=True)
        process.send_signal(number)
        assert process.wait() == (-9 if number == signal.SIGKILL else 130)
    assert eventually(lambda: gone(started)) if number == signal.SIGKILL else gone(started)
    assert played.resume(run).files["half"] == "x"


def test_a_cancel_from_elsewhere_stops_the_agents_and_keeps_their_changes(team, project):
    def cancel():
        with open_run(git(project, "branch", "--list", "counterpoint/*").strip().partition("/")[2]) as run:
            run.cancel("enough")
        return HANG

    ended = team(SOLO, {"solo write": [("write", "half", "x"), cancel]}).up(*SHELL)
    assert (ended.code, ended.status, "half" in ended.files, "half" in ended.kept) == (3, "cancelled", False, True)


def test_a_run_that_was_cancelled_while_halted_is_only_cleared_away(team):
    played = team(SOLO, {"solo write": [("write", "half", "x"), ("error", 429)]})
    run = played.up().run
    cli("cancel", run)
    ended = played.resume(run)
    assert (ended.code, "half" in ended.kept, ended.result["folders"], len(played.model.requests)) == (3, True, [], 2)
    assert "is cancelled, so it cannot go on" in played.resume(run).error


@pytest.mark.parametrize(
    ("words", "typed", "made"), [((), "y\nn\n", "a"), ((), "a\n", "ab"), ((), "", ""), (SHELL, "", "ab")]
)
def test_a_shell_that_is_not_confined_needs_approval(team, words, typed, made):
    played = team(SOLO, {"solo write": [shell("touch a"), shell("touch b"), report()]})
    ended = played.up("--no-sandbox", *words, input=typed)
    assert "".join(name for name in ended.files if len(name) == 1) == made
    assert ("asks to use shell:\n  touch a" in ended.said) == (not words)


def test_a_write_to_the_users_tree_or_to_a_hosts_settings_is_not_simply_allowed(team, project):
    writes = [("write", str(project / "notes.txt"), "x"), ("write", ".mcp.json", "x"), report()]
    ended = team(SOLO, {"solo write": writes}).up("--no-sandbox")
    assert ((project / "notes.txt").read_text(), ended.result["commits"]) == ("first\n", 0)


def test_a_tool_of_an_mcp_server_runs_only_at_its_step(team, tmp_path):
    refund = [("mcp", "counterpoint", "refund", {"amount": amount}) for amount in range(3)]
    plans = {
        "clerk approve": [refund[0], report()],
        "clerk decide": [refund[1], choose("yes")],
        "clerk pay-back": [refund[2], report(), refund[0]],
    }
    played = team(DESK, plans)
    played.up(*shop(tmp_path))
    assert (tmp_path / "paid").read_text() == "2\n"
    assert "only during the work pay-back" in played.heard("clerk")


def test_an_agents_own_tool_is_held_to_its_step_or_the_run_halts(team):
    asks, lists = ("tool", "mcp__shop__refund", True), ("tool", "mcp__shop__list_refund", True)
    plans = {
        "clerk approve": [asks, lists, report()],
        "clerk decide": [choose("no")],
        "clerk pay-back": [asks, report()],
    }
    played = team(DESK, plans)
    assert played.up("--allow", "all").code == 0
    before, _, after = played.heard("clerk").partition("work pay-back\n")
    assert ("__refund ran" in before, "list_refund ran" in before, "__refund ran" in after) == (False, True, True)
    ended = team(DESK, {"clerk approve": [("tool", "shop_refund", False), HANG]}).up("--allow", "all")
    assert "has called shop_refund outside its step" in ended.reason


def test_a_model_plays_in_a_worktree_with_the_users_tools(team, tmp_path, monkeypatch):
    refund, write = ("refund", {"amount": 5}), ("write_file", {"path": "x", "content": "y"})
    calls = iter([refund, write, ("work", {}), ("decide", {"option": True}), refund, ("work", {})])
    model = FunctionModel(lambda messages, info: ModelResponse([ToolCallPart(*next(calls))]))
    monkeypatch.setattr(access, "infer_model", lambda name: model)
    ended = team(DESK).up("--with", "clerk=some:model", *shop(tmp_path))
    assert (ended.files["x"], (tmp_path / "paid").read_text(), ended.agents[0]["usage"]["requests"]) == ("y", "5\n", 6)


@pytest.mark.parametrize(
    ("command", "outcome"), [("echo b", "finished"), ("echo c", "a or b as its last line"), ("false", "may not fail")]
)
def test_a_program_works_and_decides(team, command, outcome):
    text = '@agent\ndef solo():\n    work("w")\n    if decide("Go?"):\n        decide("Which?", "a", "b")\n'
    ended = team(text).up("--with", f"command:{command}")
    assert outcome in (ended.reason or ended.status)


def test_a_command_that_cannot_be_run_is_no_failed_test(team):
    ended = team(PAIR).up("--with", "ci=command:./run-tests")
    assert (ended.code, "cannot be run" in ended.reason, "(failed)" in ended.said) == (3, True, False)


def test_a_person_is_notified_and_may_answer_elsewhere(team, tmp_path):
    played, told = team('@agent\ndef boss():\n    decide("Go?")\n'), tmp_path / "told"
    with played.spawn("--with", "person", "--notify", f"echo $COUNTERPOINT_URL > {told}") as process:
        run = process.stderr.readline().split()[1].rstrip(",")
        link = eventually(lambda: told.exists() and told.read_text().strip())
        assert b"Go?" in urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link).read()
        assert cli("step", run, "boss", "decide", "yes").exit_code == 0
        assert json.loads(process.stdout.readline())["status"] == "finished"
        assert process.wait() == 0


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["--with", "wrter=person"], "Did you mean 'writer'"),
        (["--with", "gemni"], "Did you mean 'gemini'"),
        (["--with", "writer="], "names no player"),
        (["--with", "acp:no-such-agent --acp"], "no-such-agent is not there"),
        (["--with", "acp:"], "names no command"),
        (["--with", "ci=command:no-such-test -q"], "no-such-test is not on the PATH"),
        (["--with", "ci=command:echo 'a"], "is no shell command"),
        (["--with", "nobody:nothing"], "cannot be used"),
        (["--deadline", "tset=5"], "Did you mean 'test'"),
        (["--deadline", "5m"], "no number of seconds"),
        (["--merge-at", "test"], "no work on an item"),
        (["--workdir", ".."], "git init"),
        (["--workdir", "nowhere"], "no such folder"),
        (["--writable", "nowhere"], "is not there"),
        (["--task", "tsak.md"], "no such file"),
    ],
)
def test_bad_input_is_found_before_there_is_a_run(team, project, words, advice):
    ended = team(PAIR).up(*words)
    assert (ended.code, advice in ended.error) == (2, True)
    assert not (project / ".counterpoint").exists()


def test_the_user_is_told_who_plays_whom_and_what_agents_do_not_see(team, project):
    (project / "new.py").write_text("")
    (project / "notes.txt").write_text("changed")
    said = team(PAIR).up("--with", "command:true", "--with", "ci=command::").said
    assert "writer: command:true; ci: command::" in said
    assert "not committed, which stays as it is: notes.txt and new.py" in said


@pytest.mark.parametrize(
    ("words", "task", "crashes"),
    [
        ([], "As designed.", 1),
        (["--task", "../other.md", "--crashes", 0], "Another.", 0),
        (["--task", "a b"], "a b", 1),
    ],
)
def test_a_designed_team_brings_its_task_and_its_crashes(project, words, task, crashes):
    topology = {"agents": [{"name": "solo"}], "work": [{"name": "write", "agent": "solo"}], "crashes": 1}
    files = {"protocol.py": textwrap.dedent(SOLO), "topology.json": json.dumps(topology), "task.md": "As designed."}
    write_files(project / "team", files)
    (project.parent / "other.md").write_text("Another.", encoding="utf-16")
    with open_run(json.loads(cli("up", "team", "--json", "--with", "command:true", *words).stdout)["run"]) as run:
        header = next(iter(run.log()))
    assert (header["task"], header["crashes"]) == (task, crashes)


def test_every_agent_needs_a_player(team):
    assert "Nobody plays writer" in cli("up", team(PAIR).file, "--with", "ci=person").stderr


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (None, "is not logged in"),
        (["--with", "writer=acp:echo Usage"], "echo ended with exit code"),
        (["--mcp", "no-such-server"], "cannot be used"),
    ],
)
def test_what_cannot_start_is_found_before_any_work(team, words, advice):
    played = team(PAIR)
    ended = played.up(*words or ["--with", f"ci={fake_agent(played.model, 'logged-out')}"])
    assert (ended.code, advice in ended.error, played.model.requests) == (2, True, [])
    if words is None:
        assert played.resume(ended.error.split()[-1], *GREEN).code == 0
