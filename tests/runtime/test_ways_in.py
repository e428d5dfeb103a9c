"""Python, MCP, the shell and a team of models all meet the one monitor."""

import asyncio
import json
import time
import urllib.error
import urllib.request

import pytest
from clients import connected, obey
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from services import eventually
from support import CASES, cli

import counterpoint
from counterpoint.runtime.store import Store

COMMIT = {"to": "store[0]", "label": "commit"}


@pytest.fixture
def got_a_no(start):
    run = start("two_phase_commit.py")
    for store, vote in (("store[0]", "yes"), ("store[1]", "no")):
        run.agent("coordinator").send(store, "prepare")
        reply = run.agent(store).next()
        while reply.next.is_choice:
            tool, arguments = obey(reply.to_json()["next"], option=vote)
            reply = getattr(run.agent(store), tool)(**arguments)
    run.agent("coordinator").next()
    return run


def test_python_is_refused_commit(got_a_no):
    assert got_a_no.agent("coordinator").send(**COMMIT).reason == "order"
    assert asyncio.run(got_a_no.async_agent("coordinator").send(**COMMIT)).reason == "order"


def test_the_shell_is_refused_commit(got_a_no):
    refused = cli("step", got_a_no.id, "coordinator", "send", "store[0]", "commit")
    assert refused.exit_code == 1
    assert "Allowed now: send store[0] abort" in refused.stdout
    assert cli("step", got_a_no.id, "store[0]", "receive").exit_code == 3
    assert (
        cli("step", got_a_no.id, "coordinator", "send", "store[0]", "abort", "--payload", "-", input="why").exit_code
        == 0
    )
    reply = json.loads(cli("step", got_a_no.id, "store[0]", "receive", "--json").stdout)
    assert reply["messages"] == [{"sender": "coordinator", "label": "abort", "payload": "why"}]
    assert cli("step", got_a_no.id, "store[0]", "release", "rows[0]").exit_code == 0


@pytest.mark.parametrize(("transport", "mode"), [("http", "auto"), ("http", "legacy"), ("stdio", "auto")])
def test_mcp_is_refused_commit(got_a_no, serve, transport, mode):
    hosts = serve(got_a_no, *["--config"] * (transport == "stdio"))["agents"]

    async def attempt():
        async with connected(hosts["coordinator"], mode=mode) as call:
            return (
                await call("send", **COMMIT),
                await call("send", to="store[0]", label="abort"),
                await call("briefing"),
            )

    refused, taken, briefing = asyncio.run(attempt())
    assert (refused["error"], refused["allowed"]) == (True, ["send store[0] abort"])
    assert (taken["error"], taken["taken"]) == (False, ["send store[0] abort"])
    assert briefing.startswith("# You are coordinator")
    assert "receive store[1] no" in briefing


def test_a_model_is_refused_commit(got_a_no, tmp_path):
    refusals = []

    def wilful(messages, info):
        if "Allowed now" in (last := messages[-1].parts[-1]).content:
            refusals.append(last.content)
            to = last.content.split("Allowed now: send ")[1].split()[0]
            return ModelResponse([ToolCallPart("send", {"to": to, "label": "abort"})])
        return ModelResponse([ToolCallPart("send", {"to": json.loads(last.content)["next"]["to"], "label": "commit"})])

    assert counterpoint.play(got_a_no, FunctionModel(wilful), workdir=tmp_path).status.status == "finished"
    assert len(refusals) == 2
    assert not [entry for entry in got_a_no.entries() if entry.action and "commit" in entry.action.arguments]


def status_of(url, token=None, body=None):
    headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {token}"} if token else {})}
    try:
        return urllib.request.urlopen(urllib.request.Request(url, body, headers)).status
    except urllib.error.HTTPError as error:
        error.close()
        return error.code


def test_every_route_checks_the_token(start, serve):
    run, other = start("stream.py"), start("stream.py")
    served = serve(run)
    base = served["url"].removesuffix("/mcp")
    assert base.startswith("http://127.0.0.1:")
    for wrong in (None, "x", "é", run.token(None), other.token("crawler")):
        assert status_of(served["url"], wrong, b"{}") == 401
    for path in ("/", "/trace", "/other"):
        assert {status_of(f"{base}{path}?token={token}") for token in ("", run.token("crawler"))} == {403}
    assert status_of(served["page"]) == 200
    assert cli("serve", run.id, "--stdio", env={"COUNTERPOINT_TOKEN": other.token("crawler")}).exit_code == 2


def test_concurrent_agents_are_never_mistaken_for_each_other(start, serve):
    run = start("review_loop.py")
    hosts = serve(run)["agents"]

    async def play(name):
        async with connected(hosts[name]) as call:
            reply, heard = await call("next"), []
            while not reply.get("finished"):
                assert (reply["agent"], reply["error"]) == (name, False)
                heard += [each["payload"] for each in reply.get("messages", ())]
                tool, arguments = obey(reply["next"], payload=f"for {reply['next'].get('to')}")
                reply = await call(tool, **arguments)
            assert set(heard) <= {f"for {name}"}

    async def team():
        await asyncio.gather(*map(play, hosts))

    asyncio.run(team())
    assert run.status().status == "finished"


def test_the_time_that_the_server_is_down_does_not_count(start):
    run = start("stream.py", lease=2, humans=["indexer"])
    with counterpoint.Run(Store(), run.id, serving=True) as server:
        server.agent("crawler").next()
    run.objection_to_write("crawler", "any.md")  # As a hook beside the server would.
    time.sleep(2.3)
    assert run.status().status == "running"
    with counterpoint.Run(Store(), run.id, serving=True) as server, server.watched():
        assert server.agent("crawler").next().status == "ok"
        assert eventually(lambda: run.status().reason).startswith("crawler was silent")


def test_the_live_page_follows_a_run_and_keeps_payloads_as_text(start, serve, page):
    run, attack = start("stream.py"), "</script><img src=x onerror=document.body.remove()>"
    page.goto(serve(run)["page"])
    assert "indexer waits for crawler" in page.inner_text("#summary")
    crawler = run.agent("crawler")
    crawler.decide(False)
    crawler.send("indexer", "stop", attack)
    run.agent("indexer").next()
    page.locator("#status", has_text="finished").wait_for()
    for _ in range(2):
        assert page.inner_text("#position") == "Step 3 of 3: indexer receives stop from crawler"
        assert (page.inner_text("#detail"), page.locator("img").count()) == (attack, 0)
        page.reload()


def test_start_status_log_and_audit(sqlite, tmp_path):
    assert [cli("start", CASES / name).exit_code for name in ("lock_order.py", "backlog.py")] == [1, 1]
    run = cli("start", CASES / "review_loop.py", "--set", "WRITERS=3").stdout.strip()
    assert [cli("step", run, f"writer[{i}]", "next").exit_code for i in (2, 0)] == [0, 3]
    assert "writer[0]  waits for doc  line 13; depends on writer[2]" in cli("status", run).stdout
    cli("step", run, "writer[2]", "work", "draft-2", "--next")
    log = tmp_path / "log.jsonl"
    log.write_text(text := cli("log", run).stdout, encoding="utf-16")
    assert "conforms (3 steps, not finished)" in cli("audit", CASES / "review_loop.py", log).stdout

    log.write_text(text + '\n{"agent": "editor", "verb": "work", "arguments": ["publish"]}\n')
    departs = cli("audit", CASES / "review_loop.py", log, "--json")
    assert (departs.exit_code, json.loads(departs.stdout)["line"]) == (1, len(text.splitlines()) + 2)
    for junk in ("{", "[]", '{"agent": 1}', '{"format": "counterpoint-run", "version": 2}'):
        log.write_text(junk)
        assert cli("audit", CASES / "review_loop.py", log).exit_code == 2


@pytest.mark.parametrize(
    ("path", "is_locked"),
    [
        ("doc/a.md", True),
        ("./src/../DOC/a.md", True),
        ("link/a.md", True),
        ("db/x/y.sql", True),
        ("deep/er/secret", True),
        ("app/[id].tsx", True),
        ("src/a.js", True),
        ("out.txt", True),
        ("doc/inner/a.txt", False),
        ("document.md", False),
        ("../doc/a.md", False),
    ],
)
def test_guard_answers_for_other_hosts(start, tmp_path, path, is_locked):
    globs = ["doc/*.md", "db", "**/secret", "app/[id].tsx", "src/*.{py,js}", "/out.txt"]
    run = start(f"lock = Lock(files={globs})\n@agent\ndef a():\n    with lock:\n        work('x')", workdir=tmp_path)
    (tmp_path / "link").symlink_to("doc")
    words, call = ["guard", run.id, "a", "--workdir", tmp_path], {"tool_input": {"file_path": str(tmp_path / path)}}
    assert cli(*words, path).exit_code == is_locked
    assert cli(*words[:3], "--hook", input=json.dumps(call)).exit_code == 2 * is_locked
    run.agent("a").next()
    assert cli(*words, path).exit_code == 0
