"""The targets `postgresql` and `sqlite`, on real databases."""

import json
import signal
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg
import pytest
from hunter.systems import invariants, never, patterns_of, search, system_of
from services import Postgres, eventually, free_port
from support import COUNTERPOINT, cli

from counterpoint.errors import CounterpointError
from counterpoint.hunter.search.determinism import plays
from counterpoint.hunter.search.jobs import Confirm, Shrink
from counterpoint.hunter.simulator.execution import Execution
from counterpoint.hunter.simulator.steps import Config
from counterpoint.hunter.targets import resolve

PATTERNS = patterns_of("transactions")


@pytest.fixture(scope="module")
def server():
    with Postgres() as server, psycopg.connect(server.url, autocommit=True) as connection:
        connection.execute("CREATE TABLE t (k text, v integer, old integer); INSERT INTO t VALUES ('x', 42, 41)")
        server.ask = lambda query: connection.execute(query).fetchall()
        server.do = connection.execute
        yield server


@pytest.fixture
def url(server):
    """Each test must leave the database as it was, and with it the user's own table of the same name as ours."""
    yield server.url
    assert not scratch_schemas(server)
    assert server.ask("SELECT * FROM t") == [("x", 42, 41)]


@pytest.fixture
def system(url):
    with ExitStack() as stack:
        yield lambda target=url, **knobs: system_of(stack.enter_context(closing(resolve(target).open())), **knobs)


def scratch_schemas(server):
    return [name for (name,) in server.ask("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'counterpoint%'")]


def run(system, script):
    """Each statement is a session, an action and perhaps a key. Gives the status and the value of each."""
    execution = Execution(system, Config(3, {knob: values[0] for knob, values in system.description.knobs.items()}))
    for session, action, *key in map(str.split, script.split(";")):
        assert execution.do(action, execution.cluster.nodes[int(session)], {"key": key[0]} if key else {})
    return [(each.status, each.value) for each in execution.cluster.operations.values()]


@pytest.mark.parametrize(
    ("level", "expected"),
    [
        ("read committed", {"lost_update", "read_skew", "write_skew"}),
        ("repeatable-read", {"write_skew"}),
        ("SERIALIZABLE", set()),
    ],
)
def test_patterns_show_what_each_level_of_postgresql_allows(system, level, expected):
    judged = system(isolation=level, expect="serializable")
    assert {each.expect for each in PATTERNS.values() if search(judged, 1, each).counts.hits} == expected


@pytest.mark.parametrize("level", ["read uncommitted", "read committed", "repeatable read", "serializable"])
def test_postgresql_keeps_to_its_own_level(system, level):
    found = search(system(isolation=level), 40)
    assert not found.examples and found.counts.coverage["waits"] and found.counts.coverage["refused statements"]
    assert bool(found.counts.coverage["runs with allowed anomalies"]) == (level != "serializable")


@pytest.mark.parametrize("database", ["postgresql", "sqlite"])
def test_a_pattern_gets_through_although_the_database_refuses_a_transaction(system, url, tmp_path, database):
    strict = system(url if database == "postgresql" else f"sqlite:///{tmp_path}/a.db", isolation="serializable")
    assert [
        name for name, each in PATTERNS.items() if not search(strict, 3, each).counts.phases[name, len(each.phases)]
    ] == []


def test_free_search_finds_a_lost_update_and_shrinks_it_to_a_few_statements(system):
    judged = system(isolation="READ_COMMITTED", expect="serializable")
    example = next(
        example
        for number in range(400)
        for bucket, example in search(judged, [number]).examples.items()
        if bucket.signature.invariant == "lost_update"
    )
    (shrunk,) = Shrink(example)(judged, never)
    events = Confirm(shrunk)(judged, never).trace.events
    statements = [event.text.split()[0] for event in events]
    assert sorted(each for each in statements if each not in ("BEGIN;", "COMMIT;")) == ["SELECT", "UPDATE", "UPDATE"]
    assert len(statements) <= 7


def test_runs_repeat_on_postgresql(system):
    one, other = system(isolation="serializable"), system(isolation="serializable")
    numbers = tuple(range(12))
    assert plays(numbers, one, never) == plays(numbers[::-1], other, never)


def test_blocked_statement_gets_its_answer_when_the_lock_is_freed(system):
    script = "0 begin; 0 update x; 1 update x"
    assert run(system(), script)[2] == ("unknown", None)
    assert run(system(), f"{script}; 0 commit")[2] == ("ok", 2)
    assert run(system(isolation="repeatable read"), f"{script}; 0 commit")[2] == ("failed", "could not serialize")


def test_deadlock_ends_without_the_servers_detector(system, url):
    patient = system(f"{url}?options=-c%20deadlock_timeout%3D1h")
    answers = run(patient, "0 begin; 1 begin; 0 update x; 1 update y; 0 update y; 1 update x; 0 commit")
    assert answers[4:] == [("ok", 0), ("failed", "cancelled"), ("ok", None)]


def test_level_defaults_to_the_servers(system, url):
    strict = system(f"{url}?options=-c%20default_transaction_isolation%3Dserializable")
    assert strict.description.knobs["isolation"] == ("serializable",)


def test_hunt_reports_write_skew_without_the_password_and_replays_it(url, tmp_path):
    secret = url.replace("tester@", "tester:sesame@") + "?password=sesame"
    flags = ["--isolation", "repeatable read", "--expect", "serializable", "--runs-max", 1, "--jobs", 1]
    (scenario := tmp_path / "scenario").write_text(PATTERNS["disjoint_writes_after_shared_reads"].stored())
    hunted = cli("hunt", secret, *flags, "--scenario", scenario, "--out", tmp_path)
    assert hunted.exit_code == 1 and "SELECT k, v FROM t;" in hunted.output and "returns x = 0, y = 0" in hunted.output
    assert "CREATE TABLE t" in (tmp_path / "write_skew.md").read_text()
    assert "sesame" not in hunted.output + "".join(path.read_text() for path in tmp_path.iterdir())
    replay = ["replay", tmp_path / "write_skew.json", "--target", secret]
    assert cli(*replay).exit_code == 1
    assert cli(*replay, "--set", "isolation=serializable").exit_code == 0


def test_interrupt_leaves_no_schema(server, url, tmp_path):
    command = [*COUNTERPOINT, "hunt", url, "--jobs", "2", "--budget", "200", "--out", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as hunt:
        try:
            eventually(lambda: len(scratch_schemas(server)) == 2)
        finally:
            hunt.send_signal(signal.SIGINT)
    assert hunt.returncode == 130


def test_abandoned_schema_is_removed_and_no_other(server, system):
    system()
    (live,) = scratch_schemas(server)
    ((mark,),) = server.ask(f"SELECT obj_description('{live}'::regnamespace)")
    abandoned, unmarked, used = (f"counterpoint_scratch_{digit * 15}" for digit in "abc")
    for schema in (abandoned, unmarked, used):
        server.do(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.t ()")
    server.do(f"COMMENT ON SCHEMA {abandoned} IS '{mark}'; COMMENT ON SCHEMA {used} IS '{mark}'")
    server.do(f"CREATE TABLE {used}.mine ()")
    system().driver.close()
    assert set(scratch_schemas(server)) == {live, unmarked, used}
    server.do(f"DROP SCHEMA {unmarked}, {used} CASCADE")


def test_lost_connection_is_no_finding(server, system):
    opened = system()
    execution = Execution(opened, Config(2, {"isolation": "serializable"}))
    server.ask("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'counterpoint'")
    with pytest.raises(CounterpointError, match="PostgreSQL cannot be used"):
        execution.do("scan", execution.cluster.nodes[0])


def test_user_who_may_not_create_a_schema_is_told_so(server, system, url):
    server.do("CREATE ROLE guest LOGIN")
    with pytest.raises(CounterpointError, match="Grant the user CREATE"):
        system(url.replace("tester", "guest"))


def test_pooler_is_refused(system, monkeypatch):
    monkeypatch.setattr(psycopg.ConnectionInfo, "backend_pid", -1)  # A pooler makes one up.
    with pytest.raises(CounterpointError, match="pooler"):
        system()


def test_level_that_a_database_lacks_is_refused(system, tmp_path):
    with pytest.raises(CounterpointError, match="PostgreSQL has no level 'snapshot isolation'"):
        search(system(isolation="snapshot isolation"), 1)
    with pytest.raises(CounterpointError, match=r"SQLite has no level 'read committed'.*: read uncommitted, "):
        search(system(f"sqlite:///{tmp_path}/a.db", isolation="read committed"), 1)


def test_server_that_is_not_there_is_named_without_the_password(tmp_path):
    address = f"127.0.0.1:{free_port()}/shop"
    result = cli("hunt", f"postgres://me:sesame@{address}", "--jobs", 1, "--out", tmp_path)
    assert result.exit_code == 2 and f"postgresql://{address}" in result.output and "sesame" not in result.output
    assert "Check the server" in result.output


@pytest.mark.parametrize("password", ["open@sesame", "open/sesame", "1/sesame", "sesame%zz", "sesame%ff", "a/b?sesame"])
def test_malformed_url_is_not_quoted(password):
    with pytest.raises(CounterpointError, match="malformed") as refusal:
        resolve(f"postgresql://me:{password}@127.0.0.1/shop")
    assert "sesame" not in str(refusal.value)


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_sqlite_is_serializable_and_its_file_is_left_alone(tmp_path, mode):
    path = tmp_path / "my app?.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA journal_mode = {mode}; CREATE TABLE t (k, v)")
    before, system = path.read_bytes(), system_of(f"sqlite:///{path}")
    with closing(system.driver):
        found = search(system, 60)
    assert system.description.knobs["journal_mode"] == (mode,)
    assert not found.examples and found.counts.coverage["refused statements"]
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == before


def test_sqlite_reads_dirty_data_only_where_it_says_so(tmp_path):
    for expect, expected in (("same", set()), ("read committed", {"dirty_read"})):
        system = system_of(f"sqlite:///{tmp_path}/a.db", isolation="read uncommitted", expect=expect)
        with closing(system.driver):
            assert invariants(search(system, 60)) == expected


def test_only_what_the_level_forbids_counts_as_checked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("hunt", "sqlite:///a.db", "--expect", "read-committed", "--self-test", "--json")
    assert result.exit_code == 0
    assert json.loads(result.output)["checked"] == ["impossible_read", "dirty_write", "dirty_read", "circular_flow"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("sqlite:///:memory:", "need a file"),
        ("sqlite://a.db", "need a file"),
        ("sqlite:///notes.txt", "not a SQLite database"),
        ("sqlite:///.", "not a SQLite database"),
        ("sqlite:///nowhere/a.db", "No scratch file can be made"),
    ],
)
def test_bad_sqlite_url_is_explained(tmp_path, monkeypatch, target, message):
    monkeypatch.chdir(tmp_path)
    Path("notes.txt").write_text("Buy milk.")
    with pytest.raises(CounterpointError, match=message):
        search(system_of(target), 1)
