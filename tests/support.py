"""What the tests share."""

import json
import math
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner

from counterpoint import loads
from counterpoint.cli import command

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
WORKLOADS = ROOT / "benchmarks" / "workloads"
EXPECTED = json.loads((CASES / "expected.json").read_text())
COUNTERPOINT = [sys.executable, "-m", "counterpoint"]


def is_quick():
    """Whether this is `make quick`."""
    return os.environ.get("COUNTERPOINT_TEST_EFFORT") == "quick"


def effort():
    return 0.1 if is_quick() else int(os.environ.get("COUNTERPOINT_TEST_EFFORT", "1"))


def seeds(count):
    """The seeds of a property test. COUNTERPOINT_TEST_EFFORT=20 runs twenty times as many, and `make quick` a tenth."""
    return range(math.ceil(count * effort()))


def floor(count):
    """How many of a test's seeds must get as far as its claim, so that it is not vacuous. A few seeds may hold none."""
    return 0 if is_quick() else count


def protocol(text, **options):
    return loads(textwrap.dedent(text).lstrip("\n"), **options)


def solo(body, top=""):
    """A protocol with one agent, `solo`."""
    indented = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"{textwrap.dedent(top)}\n@agent\ndef solo():\n{indented}\n".lstrip("\n")


def flags_of(name):
    arguments = EXPECTED[name].get("args", [])
    crashes = int(arguments[arguments.index("--crashes") + 1]) if "--crashes" in arguments else 0
    return {"crashes": crashes, "strict": "--strict" in arguments, "timeouts": "--no-timeouts" not in arguments}


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def cli(*words, **options):
    """Run the command in this process. A traceback fails the test."""
    return CliRunner().invoke(command, [str(word) for word in words], catch_exceptions=False, **options)


def process(*words, **options):
    return subprocess.run([*COUNTERPOINT, *map(str, words)], capture_output=True, text=True, timeout=300, **options)


def missing(tool):
    """A user without an outside tool skips its tests. CI installs them all, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {tool}")


def outside(tool):
    """Call this before using anything that `pip install` does not bring. `make quick` then leaves the test out."""
    if is_quick():
        pytest.skip(f"uses {tool}")


def program(*names):
    outside(names[0])
    return next(filter(None, map(shutil.which, names)), None) or missing(names[0])


def tlc_jar():
    program("java")
    jar = Path(os.environ.get("COUNTERPOINT_TLC_JAR", ROOT / ".tools" / "tla2tools.jar"))
    return jar if jar.exists() else missing("tla2tools.jar (run `make tools`)")
