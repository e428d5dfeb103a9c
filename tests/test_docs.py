"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys

import pytest
from support import ROOT, cli

from counterpoint import loads, repair

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def team(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    (tmp_path / "team.py").write_text(blocks("README.md", "python")[0])
    return tmp_path / "team.py"


def test_the_readme_shows_real_output(team):
    shown, real = blocks("README.md", "console")[0].partition("\n")[2], cli("check", "team.py").stdout
    assert re.sub(r"[\d.]+ s\)", "", shown).strip() == re.sub(r"[\d.]+ s\)", "", real).strip()


def test_the_python_of_checking(team, capsys):
    exec(blocks("docs/checking.md", "python")[0], {})
    assert "backend holds api" in capsys.readouterr().out


def test_the_examples_of_running(team):
    team.write_text(repair(loads(team.read_text())).text)
    script = blocks("docs/running.md", "console")[0].replace("$ ", "")
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"  # noqa: PTH120
    run = subprocess.run(["bash", "-ec", script], env={**os.environ, "PATH": path}, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "conforms (5 steps, not finished)" in run.stdout
    names = {}
    exec(blocks("docs/running.md", "python")[0], names)
    assert names["reply"].finished


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
