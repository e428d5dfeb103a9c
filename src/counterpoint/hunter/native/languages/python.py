"""Tests under pytest, of Python code and of Vyper contracts on py-evm."""

import ast
import hashlib
import json
import os
import posixpath
import re
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

from counterpoint.errors import CounterpointError, Place
from counterpoint.hunter.native.languages.requirements import requirements
from counterpoint.hunter.native.languages.runner import BUILD_LIMITS, HARNESS, Runner, on_host, unbuildable
from counterpoint.hunter.native.outcomes import Failure, Rejected, Run, trimmed
from counterpoint.hunter.native.sandbox import Container, Ended, Job
from counterpoint.hunter.native.syntax import PYTHON, ancestors, part, walk
from counterpoint.hunter.native.tree import remove

_PYTEST = ["-m", "pytest", "-p", "counterpoint_plugin", "-p", "no:cacheprovider", "-o", "addopts=", "-q", "--tb=short"]
_METHOD = re.compile(r"(?<!property)(?<!setter)\n[ \t]+(?:async )?def (\w+)\(\s*self")
_ASK = "import json, sys; print(json.dumps([sys.executable, sys.prefix, sys.base_prefix]))"
_TROUBLE = "The dependencies cannot be installed from wheels. Install them yourself, and pass --python."


class Python(Runner):
    name = "python"
    grammar = PYTHON
    suffixes = (".py", ".pyc", ".pth", ".so", ".vy")
    markers = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "pytest.ini", "tox.ini")
    where = "a new file named test_*.py, beside the project's other tests"
    forbidden: ClassVar = {
        r"(?<![\w.])(?<!def )(exec|eval|compile)\s*\(": "code made at run time",
        r"\b(__code__|CodeType|TracebackType|ctypes)\b": "the interpreter's own objects",
        r"\b(settrace|setprofile|f_trace|meta_path)\b|\bsys\.modules\b": "the interpreter's own machinery",
        r"\b(pytest_plugins|pluginmanager|_pytest|counterpoint_plugin)\b": "pytest's own machinery",
    }

    @staticmethod
    def is_test(path: str) -> bool:
        return bool(re.fullmatch(r"test_\w*\.py|\w+_test\.py", posixpath.basename(path)))

    def is_target(self, path: str) -> bool:
        support = re.search(r"(^|/)(tests?/|(conftest|setup|tests?)\.py$)", path)
        return path.endswith((".py", ".vy")) and not support and not self.is_test(path)

    def prepare(self) -> bool:
        self._harness = self.bench.scratch / "harness"
        shutil.copytree(HARNESS, self._harness, ignore=shutil.ignore_patterns("__*"))
        self._base = replace(self._base, image=f"docker.io/library/python:{sysconfig.get_python_version()}")
        self._readable = [self._harness]
        self._choose_interpreter()
        contracts = [path for path in self.tree.files if path.endswith(".vy") and self.is_target(path)]
        survey = {"target": [path for path in self.tree.files if self.is_target(path)], "contracts": []}
        if contracts:
            words = ["-m", "counterpoint_contracts", f"{self.records}/events", *(f"./{path}" for path in contracts)]
            if (ended := self._python(words, {}, building=True)).code:
                raise unbuildable(ended.output)
            survey |= self.events()[0]
        (self._harness / "survey.json").write_text(json.dumps(survey))
        ended = self._python([*_PYTEST, "--collect-only"], {"COUNTERPOINT_RECORDS": str(self.records)}, building=True)
        # One test module that wants an optional package does not stop a new test from running.
        if any(event.get("collected") for event in self.events()):
            return True
        if ended.code != 5:
            raise unbuildable(ended.output)
        return False

    def _choose_interpreter(self) -> None:
        given = self.bench.python
        if given and not self.bench.sandbox.uses_host_tools:
            raise CounterpointError("A container cannot use this machine's Python. Leave out --python.")
        if given and not shutil.which(given):
            raise CounterpointError("This is not a program. Name a Python that has pytest.", Place(str(given)))
        program, prefixes = os.path.realpath(sys.executable), [sys.base_prefix]
        if given:
            asked = [str(Path(shutil.which(given) or given).absolute()), "-I", "-c", _ASK]
            try:
                program, *prefixes = json.loads(on_host(asked, self.bench.scratch, trouble=f"{given} does not start."))
            except ValueError:
                raise CounterpointError("This is not a Python. Name one that has pytest.", Place(str(given))) from None
        else:
            self._readable.append(self._packages())
        tools = [Path(prefix, name) for prefix in prefixes for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
        hop = Path(program)
        while hop.is_symlink():  # A virtual environment may reach its Python by way of a link in another folder.
            hop = Path(os.path.normpath(hop.parent / hop.readlink()))
            if not any(hop.is_relative_to(folder) for folder in (*tools, Path("/usr"), Path("/bin"))):
                tools += [hop.parent, hop.parent.with_name("lib")]
        self._base = replace(self._base, tools=list(dict.fromkeys(tools)))
        self._command = [program if self.bench.sandbox.uses_host_tools else "python", *([] if given else ["-S"])]

    def _packages(self) -> Path:
        """Wheels only: to build anything else is to run its code, with the network in reach."""
        sandbox, wanted = self.bench.sandbox, requirements(self.tree)
        platform = [sys.version, sysconfig.get_platform(), sandbox.uses_host_tools]
        folder = self.shared_cache("python") / hashlib.sha256(json.dumps([platform, wanted]).encode()).hexdigest()[:24]
        if folder.is_dir():
            return folder
        (partial := folder.with_name(f".{os.urandom(8).hex()}")).mkdir()
        install = ["install", "--quiet", "--only-binary=:all:", f"--target={partial}", *wanted]
        try:
            if isinstance(sandbox, Container):
                job = Job(command=["pip", *install], folder=partial, caches=[partial], limits=BUILD_LIMITS)
                if (ended := sandbox.run(replace(job, image=self._base.image), network=True)).code:
                    raise CounterpointError(f"The dependencies cannot be installed.\n{trimmed(ended.output)}")
            elif find_spec("pip") or not shutil.which("uv"):
                on_host([sys.executable, "-m", "pip", *install], partial, trouble=_TROUBLE)
            else:
                flags = ["--compile-bytecode", f"--python={sys.executable}"]
                on_host(["uv", "pip", *install, *flags], partial, trouble=_TROUBLE)
            with suppress(OSError):  # Another judge was quicker.
                partial.rename(folder)
        finally:
            remove(partial)
        return folder

    def _python(self, words: list[str], environment: Mapping[str, str], *, building: bool) -> Ended:
        path = [self._harness, self.tree.root / "src", self.tree.root, *self._readable[1:]]
        settings = {
            "PYTHONPATH": os.pathsep.join(map(str, path)),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONHASHSEED": "0",
            "COUNTERPOINT_RECORDS_SURVEY": f"{self._harness}/survey.json",
        }
        command = [*self._command, *words]
        return self.confined(
            command, building=building, environment=settings | dict(environment), readable=self._readable
        )

    def home_for(self, name: str, text: str) -> str:
        folders = [posixpath.dirname(path) for path in self.tree.files if self.is_test(path)]
        return posixpath.join(min(folders, key=len, default=""), name)

    def tests(self, text: str) -> list[str]:
        found = []
        for node in walk(PYTHON.parse(text)):
            if node.type == "function_definition" and part(node, "name").startswith("test"):
                around = [each for each in ancestors(node) if each.type in ("class_definition", "function_definition")]
                if all(each.type == "class_definition" for each in around):
                    found.append("::".join(part(each, "name") for each in (*reversed(around), node)))
        return found

    def build(self, path: str, text: str) -> None:
        self.tree.add(path, text)
        sources = (self.tree.read(each) for each in self.tree.files if self.is_target(each))
        methods = {name for source in sources for name in _METHOD.findall(source)}
        if patched := _patched_methods(text, methods):
            raise _patches(patched)

    def run(self, path: str, test: str, environment: Mapping[str, str]) -> Run:
        words = [*_PYTEST, "-x", "--capture=no", f"{path}::{test}"]
        ended = self._python(words, {**environment, "COUNTERPOINT_RECORDS_TEST": path}, building=False)
        events, log = self.events(), re.sub(r"(?m)^(=|!){5,}.*\n", "", ended.output)
        if broken := [event["broken"] for event in events if "broken" in event]:
            raise Rejected("build-failed", "The test cannot be imported.", broken[0].replace(f"{self.tree.root}/", ""))
        final = next((event for event in events if "counts" in event), None)
        if final is None:
            return Run(status="unknown", log=log)
        if final["replaced"]:
            raise _patches(final["replaced"])
        counts = {Place(self.relative(file), line): count for file, line, count in final["counts"]}
        reports = [event for event in events if "phase" in event]
        failed = next((report for report in reports if report["outcome"] == "failed"), None)
        if failed and ended.code == 1:
            if failed["phase"] != "call" or "stack" not in failed:
                return Run(status="failed", counts=counts, log=log)
            if failed["deliberate"]:
                message = "The test fails on an exception that was raised on purpose, which is a refusal and no panic."
                raise Rejected("not-an-assertion", f"{message} Catch it, and assert what the target promises.", log)
            frames = [Place(self.relative(file), line) for file, line in failed["stack"]]
            stack = tuple(frame for frame in frames if frame.path == path or frame.path in self.tree.files)
            failure = Failure(kind=failed["kind"], stack=stack, message=failed["message"])
            return Run(status="failed", failure=failure, counts=counts, log=log)
        if ended.code or failed or not reports:
            return Run(status="unknown", log=log)
        skipped = any(report["outcome"] == "skipped" for report in reports)
        return Run(status="skipped" if skipped else "passed", counts=counts, log=log)


def _patches(names: list[str]) -> Rejected:
    message = f"The test replaces {', '.join(names[:3])[:200]} in the target, so it no longer tests the target."
    return Rejected("tampers", f"{message} Bring the fault about through what the target offers.")


def _patched_methods(text: str, methods: set[str]) -> list[str]:
    """Patches of one object, which the plugin does not see, since it watches modules and classes."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):
        return []  # The project's own Python will say what is wrong, if anything is.
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    found = []
    for node in nodes:
        if isinstance(node, ast.Assign):
            value = ast.unparse(node.value)
            if value in own or re.match(r"lambda\b|[\w.]*(Mock|MethodType|partial)\(", value):
                found += [each.attr for each in node.targets if isinstance(each, ast.Attribute)]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("setattr", "patch.object")):
            found += [str(each.value) for each in node.args[1:2] if isinstance(each, ast.Constant)]
    return [name for name in found if name in methods]
