"""Integration tests under `cargo test`."""

import json
import posixpath
import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from tree_sitter import Node

from counterpoint.errors import CounterpointError, Place
from counterpoint.hunter.native.languages.llvm import CoverageMap
from counterpoint.hunter.native.languages.runner import HARNESS, Runner, on_host, unbuildable
from counterpoint.hunter.native.outcomes import Failure, Rejected, Run
from counterpoint.hunter.native.sandbox import Ended
from counterpoint.hunter.native.syntax import RUST, ancestors, part, spliced, text_of, walk
from counterpoint.hunter.native.tree import read_untrusted

# With the last, a panic in a macro is placed where the macro is used, so that two causes do not look like one.
_OPTIONS = ("instrument-coverage", "opt-level=0", "debuginfo=1", "strip=none", "collapse-macro-debuginfo=yes")
_TEST = re.compile(r"#\[\s*(\w+::)*test\b")
_FRAME = re.compile(r"^\s+at (.+):(\d+):\d+$", re.MULTILINE)


class Rust(Runner):
    name = "rust"
    grammar = RUST
    suffixes = (".rs",)
    markers = ("Cargo.toml",)
    where = "a new file tests/NAME.rs, beside the Cargo.toml of the crate that it tests"
    forbidden: ClassVar = {
        r"\bunsafe\s*(\{|\(|fn\b|impl\b|extern\b)|\b(no_mangle|export_name|link_section|global_asm)\b": "unsafe code",
        r"\b(set_hook|take_hook|resume_unwind|should_panic)\b": "a way to hide or stage a panic",
        r"counterpoint_(harness|watch)|LLVM_PROFILE": "the judge's harness",
    }

    @staticmethod
    def is_test(path: str) -> bool:
        return bool(re.search(r"(^|/)tests/\w[\w-]*\.rs$", path)) and not re.search(r"(^|/)src/", path)

    def is_target(self, path: str) -> bool:
        return path.endswith(".rs") and not re.search(r"(^|/)(tests|benches|examples)/|(^|/)build\.rs$", path)

    def prepare(self) -> bool:
        # Cargo takes its settings from the folder that it starts in. The repository's could name a program to run.
        scratch, trouble = self.bench.scratch, "The crate cannot be loaded, or its dependencies cannot be fetched."
        toolchain = Path(on_host(["rustc", "--print", "sysroot"], scratch, trouble=trouble).strip())
        version = on_host(["rustc", "--version"], scratch, trouble=trouble).split()[1].partition("-")[0]
        self._home, self._output, self._vendored = scratch / "cargo", scratch / "target", scratch / "vendor"
        for folder in (self._home, self._output, self._vendored):
            folder.mkdir()
        # With copies of the crates, the sandbox needs nothing from ~/.cargo, where the registry's token is.
        fetch = ["cargo", "vendor", "--respect-source-config", f"--manifest-path={self.tree.root}/Cargo.toml"]
        (self._home / "config.toml").write_text(on_host([*fetch, str(self._vendored)], scratch, trouble=trouble))
        self._vendored.mkdir(exist_ok=True)
        tools = [toolchain / name for name in ("bin", "lib", "libexec")]
        self._base = replace(self._base, tools=tools, image=f"docker.io/library/rust:{version}")
        ended = self._cargo("build")
        if ended.code:
            raise unbuildable(_errors(ended.output))
        return any(path.endswith(".rs") and _TEST.search(self.tree.read(path)) for path in self.tree.files)

    def _cargo(self, *words: str) -> Ended:
        environment = {
            "CARGO_HOME": str(self._home),
            "CARGO_TARGET_DIR": str(self._output),
            "CARGO_INCREMENTAL": "0",
            "RUSTFLAGS": " ".join(["--cap-lints=allow", *(f"-C{option}" for option in _OPTIONS)]),
            "LLVM_PROFILE_FILE": "/dev/null",  # Build scripts are instrumented too.
        }
        return self.confined(
            ["cargo", *words, "--offline", "--quiet", "--message-format=json"],
            building=True,
            environment=environment,
            readable=[self._vendored],
            caches=[self._home, self._output],
        )

    def home_for(self, name: str, text: str) -> str:
        manifests = sorted((path for path in self.tree.files if posixpath.basename(path) == "Cargo.toml"), key=len)
        for manifest in manifests:
            named = re.search(r'(?m)^\[package\][^[]*?^name\s*=\s*"([\w-]+)"', self.tree.read(manifest))
            if named and re.search(rf"\b{named[1].replace('-', '_')}::", text):
                return posixpath.join(posixpath.dirname(manifest), "tests", name)
        return f"tests/{name}"

    def tests(self, text: str) -> list[str]:
        found = []
        for function in _test_functions(RUST.parse(text)):
            modules = [part(node, "name") for node in ancestors(function) if node.type == "mod_item"]
            found.append("::".join([*reversed(modules), part(function, "name")]))
        return found

    def build(self, path: str, text: str) -> None:
        self._crate = posixpath.dirname(posixpath.dirname(path))
        manifest = posixpath.join(self._crate, "Cargo.toml")
        if manifest not in self.tree.files:
            raise Rejected("not-a-test", f"There is no {manifest}. The test must be {self.where}.")
        bodies = [function.child_by_field_name("body") for function in _test_functions(RUST.parse(text))]
        watch = "let _counterpoint_watch = crate::counterpoint_harness::watch();"
        watched = spliced(text, [(body.start_byte + 1, watch) for body in bodies if body])
        self.tree.add(path, watched + (HARNESS / "harness.rs").read_text())
        ended = self._cargo("test", "--no-run", f"--manifest-path={manifest}", f"--test={Path(path).stem}")
        built = [
            each for each in _messages(ended.output) if each.get("executable") and "test" in each["target"]["kind"]
        ]
        if ended.code or not built:
            raise Rejected("build-failed", "The test does not build.", _errors(ended.output).replace(watch, ""))
        self._binary, self._lines = Path(built[-1]["executable"]), text.count("\n") + 1
        files = {path, *self.tree.files}
        try:
            program = read_untrusted(self._binary, bytes_max=4 << 30)
            self._map = CoverageMap(program, lambda name: self.relative(name) if self.relative(name) in files else None)
        except ValueError as error:
            raise _unreadable(error) from None

    def run(self, path: str, test: str, environment: Mapping[str, str]) -> Run:
        folder = self.tree.root / self._crate
        ended = self.confined(
            [str(self._binary), "--exact", test, "--include-ignored", "--nocapture"],
            building=False,
            folder=folder,
            environment={
                **environment,
                "LLVM_PROFILE_FILE": f"{self.records}/profile",
                "CARGO_MANIFEST_DIR": str(folder),
            },
            readable=[self._output],
        )
        events, counts = self.events(), self._counts(path)
        log = re.sub(r"(?m)^(running 1 test|failures:|test result: .*|note: run with .*)\n", "", ended.output)
        end = next((event for event in reversed(events) if "unwound" in event), None)
        if end is None or (ended.code == 0 and end["unwound"] == "true"):
            return Run(status="unknown", log=log)
        if ended.code == 0:
            return Run(status="passed", counts=counts, log=log)
        # Earlier panics on the test's thread were caught. One on another thread is passed on by `join().unwrap()`.
        panics = [event for event in events if "panic" in event]
        fatal = [event for event in panics if event["thread"] == end["thread"] and end["unwound"] == "true"][-1:]
        if fatal and re.search(r"Any \{ \.\. \}|scoped thread panicked|JoinError::Panic", fatal[0]["panic"]):
            fatal = [event for event in panics if event["thread"] != end["thread"]][:1]
        return Run(status="failed", failure=self._failure(fatal[0], path) if fatal else None, counts=counts, log=log)

    def _counts(self, path: str) -> dict[Place, int]:
        counts = {}
        try:
            regions = self._map.counts(read_untrusted(self.records / "profile"))
        except (struct.error, IndexError):  # A program that aborts writes no profile.
            return {}
        except ValueError as error:
            raise _unreadable(error) from None
        for region, count in regions.items():
            if region.file != path:
                counts[Place(region.file, region.line, region.column)] = count
            elif count:
                counts |= {Place(path, line): 1 for line in range(region.line, region.line_last + 1)}
        return counts

    def _failure(self, event: dict[str, Any], path: str) -> Failure:
        # A backtrace names files from the folder that the test runs in. Lines past the test's end are the harness.
        frames = [
            Place(self.relative(posixpath.join(self._crate, file)), int(line))
            for file, line in _FRAME.findall(event["stack"])
        ]
        stack = [at for at in frames if at.path in self.tree.files or (at.path == path and at.line <= self._lines)]
        return Failure(kind="panic", stack=tuple(dict.fromkeys(stack)), message=event["panic"])


def _unreadable(error: ValueError) -> CounterpointError:
    return CounterpointError(f"Rust's coverage cannot be read: {error}. Use Rust 1.80 to 1.95, for Linux.")


def _test_functions(root: Node) -> Iterator[Node]:
    for node in walk(root):
        above = node.prev_named_sibling if node.type == "function_item" else None
        while above and (above.type == "attribute_item" or above.type.endswith("comment")):
            if _TEST.match(text_of(above)):
                yield node
                break
            above = above.prev_named_sibling


def _messages(output: str) -> Iterator[dict[str, Any]]:
    for line in output.split("\n"):
        if line.startswith('{"reason"'):
            with suppress(ValueError):
                yield json.loads(line)


def _errors(output: str) -> str:
    said = [each["message"] for each in _messages(output) if each["reason"] == "compiler-message"]
    rendered = [message["rendered"] for message in said if message["level"] == "error"]
    return "\n".join(rendered or [line for line in output.split("\n") if not line.startswith('{"reason"')])
