import codecs
import json
import shutil

from support import CASES, cli


def test_repair_prints_a_diff_and_changes_nothing(tmp_path):
    path = shutil.copy(CASES / "leaked_slot.py", tmp_path)
    run = cli("repair", path)
    assert run.exit_code == 0
    assert "+        release(gpus)" in run.stdout
    assert "unreleased: trainer releases gpus" in run.stdout
    assert [each.read_text() for each in tmp_path.iterdir()] == [(CASES / "leaked_slot.py").read_text()]


def test_write_keeps_the_mark_the_line_ends_and_the_mode(tmp_path):
    path = tmp_path / "team.py"
    path.write_bytes(codecs.BOM_UTF8 + (CASES / "leaked_slot.py").read_bytes().replace(b"\n", b"\r\n"))
    path.chmod(0o640)
    report = json.loads(cli("repair", path, "--write", "--json").stdout)
    assert (report["repaired"], report["verdict"], report["written"]) == (True, "verified", str(path))
    saved = path.read_bytes()
    assert saved.startswith(codecs.BOM_UTF8)
    assert saved.count(b"\n") == saved.count(b"\r\n")
    assert path.stat().st_mode & 0o777 == 0o640
    assert cli("check", path).exit_code == 0


def test_no_repair_shows_the_counterexample_and_writes_nothing(tmp_path):
    run = cli("repair", CASES / "stock_runs_out.py", "--out", tmp_path / "out.py")
    assert run.exit_code == 1
    assert "which has run out" in run.stdout
    assert "No repair was found" in run.stdout
    assert not (tmp_path / "out.py").exists()


def test_a_verified_protocol_is_copied_as_it_is(tmp_path):
    assert cli("repair", CASES / "stream.py", "--out", tmp_path / "out.py").exit_code == 0
    assert (tmp_path / "out.py").read_bytes() == (CASES / "stream.py").read_bytes()


def test_run_simulates():
    run = cli("run", CASES / "review_loop.py", "--simulate", "--seed", 3, "--json")
    report = json.loads(run.stdout)
    assert (run.exit_code, report["status"], report["seed"]) == (0, "finished", 3)
    assert "does publish" in [event["text"] for event in report["trace"]]
    assert cli("run", CASES / "wrong_label.py", "--simulate").exit_code == 1
    assert cli("run", CASES / "review_loop.py").exit_code == 2


def test_the_demo_goes_from_a_fault_to_a_finished_run():
    run = cli("demo")
    assert run.exit_code == 0
    stages = [
        run.stdout.index(text) for text in ("violated: deadlock", "+    with api, schema", "verified", "finished")
    ]
    assert stages == sorted(stages)
    assert len(run.stdout.splitlines()) < 80
