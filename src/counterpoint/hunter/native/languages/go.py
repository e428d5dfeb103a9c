"""Tests under `go test`."""

import json
import posixpath
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from tree_sitter import Node

from counterpoint.errors import CounterpointError, Place
from counterpoint.hunter.native.languages.runner import HARNESS, Runner, on_host, unbuildable
from counterpoint.hunter.native.outcomes import Failure, Rejected, Run
from counterpoint.hunter.native.syntax import GO, line_of, part, spliced, text_of, walk
from counterpoint.hunter.native.tree import read_untrusted

_FLAGS = ["-trimpath", "-buildvcs=false", "-covermode=atomic", "-coverpkg=./..."]
_PACKAGE = re.compile(r"^package\s+(\w+)", re.MULTILINE)
_FRAME = re.compile(r"^\t(.+\.go):(\d+)", re.MULTILINE)
_BLOCK = re.compile(r"^(.+):(\d+)\.(\d+),\S+ \d+ (\d{1,18})$", re.MULTILINE)
_BOUND_TO_ITS_FRAME = re.compile(r"(panic|recover)\(|.*\.Helper\(\)$")


class Go(Runner):
    name = "go"
    grammar = GO
    suffixes = (".go",)
    markers = ("go.mod",)
    where = "a new file named *_test.go, in the folder of the package that it tests"
    forbidden: ClassVar = {
        r'"unsafe"|"C"': "unsafe code",
        r"\bfunc\s+TestMain\b": "TestMain",
        r"\bSetCrashOutput\b|\"runtime/coverage\"": "the runtime's own records",
        r"\bcounterpoint(Folder|Events|Test|Reach|Once|Record|Watch|Check)": "the judge's harness",
    }

    @staticmethod
    def is_test(path: str) -> bool:
        return path.endswith("_test.go") and not posixpath.basename(path).startswith(("_", "."))

    def is_target(self, path: str) -> bool:
        return path.endswith(".go") and not re.search(r"_test\.go$|(^|/)(vendor|testdata)/", path)

    def prepare(self) -> bool:
        root, trouble = self.tree.root, "The Go module cannot be loaded, or its dependencies cannot be fetched."
        asked = ["go", "env", "-json", "GOROOT", "GOMODCACHE", "GOVERSION"]
        settings = json.loads(on_host(asked, root, trouble=trouble, GOWORK="off"))
        version = re.search(r"1\.(\d+)", settings["GOVERSION"])
        if not version or int(version[1]) < 23:
            raise CounterpointError(f"The judge needs Go 1.23 or later, and this is {settings['GOVERSION']}. Upgrade.")
        if "vendor/modules.txt" not in self.tree.files:
            on_host(["go", "mod", "download"], root, trouble=trouble, GOWORK="off")
            on_host(["go", "list", "-mod=mod", "-e", "-deps", "-test", "./..."], root, trouble=trouble, GOWORK="off")
        self._module = json.loads(on_host(["go", "mod", "edit", "-json"], root, trouble=trouble))["Module"]["Path"]
        self._cache, self._binary = self.shared_cache("go"), self.bench.scratch / "binary" / "test"
        self._binary.parent.mkdir()
        modules, toolchain = Path(settings["GOMODCACHE"]), Path(settings["GOROOT"])
        self._modules = [modules] if modules.is_dir() else []
        self._settings = {"GOCACHE": str(self._cache), "GOMODCACHE": str(modules), "GOPATH": "/nonexistent"}
        self._settings |= {"GOPROXY": "off", "GOTOOLCHAIN": "local", "GOWORK": "off"}
        self._base = replace(
            self._base, tools=(toolchain, toolchain / "bin"), image=f"docker.io/library/golang:{version[0]}"
        )
        if log := self._compile("build", *_FLAGS, "-o", "/dev/null", "./..."):
            raise unbuildable(log)
        return any(self.is_test(path) and "func Test" in self.tree.read(path) for path in self.tree.files)

    def _compile(self, *words: str) -> str | None:
        ended = self.confined(
            ["go", *words],
            building=True,
            environment=self._settings,
            readable=self._modules,
            caches=[self._cache, self._binary.parent],
        )
        return (ended.output or "The compiler was stopped.") if ended.code else None

    def home_for(self, name: str, text: str) -> str:
        package = (_PACKAGE.findall(text) or [""])[0].removesuffix("_test")
        for path in sorted(filter(self.is_target, self.tree.files), key=lambda path: path.count("/")):
            if _PACKAGE.findall(self.tree.read(path))[:1] == [package]:
                return posixpath.join(posixpath.dirname(path), name)
        return name

    def tests(self, text: str) -> list[str]:
        return [part(function, "name") for function in _test_functions(GO.parse(text))]

    def build(self, path: str, text: str) -> None:
        folder = posixpath.dirname(path)
        if re.search(r"//line |/\*line |//go:linkname", text):
            raise Rejected("tampers", "The test has a directive that renames lines or symbols. Leave that out.")
        if GO.parse(text).has_error:  # Then only the compiler's complaint is wanted.
            self.tree.add(path, text)
        else:
            harness = _PACKAGE.sub(f"package {_package(text)}", (HARNESS / "harness.go").read_text())
            self.tree.add(path, _instrumented(text))
            self.tree.add(posixpath.join(folder, "counterpoint_judge_harness_test.go"), harness)
        self._binary.unlink(missing_ok=True)
        if log := self._compile("test", "-c", "-vet=off", *_FLAGS, "-o", str(self._binary), f"./{folder}"):
            # The instrumented text has the author's lines, but not their columns.
            raise Rejected("build-failed", "The test does not build.", re.sub(r"(\.go:\d+):\d+", r"\1", log))

    def run(self, path: str, test: str, environment: Mapping[str, str]) -> Run:
        ended = self.confined(
            [str(self._binary), f"-test.run=^{test}$", f"-test.coverprofile={self.records}/profile"],
            building=False,
            folder=(self.tree.root / path).parent,
            environment=environment,
            readable=[self._binary.parent],
        )
        events, log = self.events(), re.sub(r"(?m)^coverage: .*\n", "", ended.output)
        profile = read_untrusted(self.records / "profile").decode(errors="replace")
        counts = {Place(path, event["line"]): 1 for event in events if "line" in event}
        for file, line, column, count in _BLOCK.findall(profile):
            counts[Place(self._file(file), int(line), int(column))] = int(count)
        stack = next((event["stack"] for event in events if "stack" in event), None)
        result = next((event for event in events if "failed" in event), None)
        crash = read_untrusted(self.records / "crash").decode(errors="replace")
        if ended.code and stack:
            frames = self._stack(stack, path)
            failure = Failure(kind="assertion", stack=frames, message=_said(log, frames))
        elif ended.code and crash.startswith("panic: "):
            headline, _, rest = crash.partition("\n")
            panicked = re.split(r"(?m)^goroutine \d+", rest)[1:2] or [""]
            message = headline.removeprefix("panic: ").partition(" [recovered")[0]
            failure = Failure(kind="panic", stack=self._stack(panicked[0], path), message=message)
        elif ended.code == 0 and result and not result["failed"]:
            return Run(status="skipped" if result["skipped"] else "passed", counts=counts, log=log)
        else:
            return Run(status="failed" if ended.code and (result or crash) else "unknown", counts=counts, log=log)
        return Run(status="failed", failure=failure, counts=counts, log=log)

    def _file(self, name: str) -> str:
        return self.relative(name).removeprefix(f"{self._module}/")

    def _stack(self, text: str, path: str) -> tuple[Place, ...]:
        # The last frame is the `go` statement that started the goroutine, which the control must reach as well.
        frames = _FRAME.findall(text)
        places = [Place(self._file(file), int(line)) for file, line in frames]
        return tuple(dict.fromkeys(place for place in places if place.path == path or place.path in self.tree.files))


def _said(log: str, frames: tuple[Place, ...]) -> str:
    """The message of the failure, for people to read. Testify puts its own on lines that follow."""
    places = "|".join(re.escape(f"{posixpath.basename(frame.path)}:{frame.line}") for frame in frames)
    patterns = (r"\tMessages: +\t(.*)", r"\tError: +\t(.*)", rf"(?m)^ +(?:{places}): (.*)")
    return next((found[1] for pattern in patterns if (found := re.search(pattern, log))), "")


def _package(text: str) -> str:
    clauses = [node for node in GO.parse(text).named_children if node.type == "package_clause"]
    return text_of(clauses[0].named_children[-1]) if clauses else "main"


def _test_functions(root: Node) -> list[Node]:
    functions = [node for node in root.named_children if node.type == "function_declaration"]
    return [node for node in functions if re.fullmatch(r"Test([^a-z]\w*)?", part(node, "name"))]


def _instrumented(text: str) -> str:
    root, insertions = GO.parse(text), []
    for function in _test_functions(root):
        parameters, body = function.child_by_field_name("parameters"), function.child_by_field_name("body")
        if parameters and body and (named := re.match(r"\(\s*(\w*)\s*\*", text_of(parameters))):
            name = named[1]
            if name in ("", "_"):
                insertions.append((parameters.start_byte + named.start(1), "counterpointT"))
                name = f"counterpointT{name}"
            insertions.append((body.start_byte + 1, f"counterpointWatch({name});"))
    for node in walk(root):
        if node.parent and node.parent.type == "statement_list" and node.type != "comment":
            insertions.append((node.start_byte, f"counterpointReach({line_of(node)});"))
            if node.type == "expression_statement" and not _BOUND_TO_ITS_FRAME.match(text_of(node)):
                insertions += [(node.start_byte, "func() { defer counterpointCheck(); "), (node.end_byte, " }()")]
    return spliced(text, insertions)
