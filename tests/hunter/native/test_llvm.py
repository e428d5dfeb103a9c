"""Our reader of LLVM's coverage, against a program that counts for itself."""

import random
import subprocess
from collections import Counter

import pytest
from support import program, seeds

from counterpoint.hunter.native.languages.llvm import CoverageMap


def block(rng, depth):
    lines = ['println!("{}", line!());']
    for _ in range(rng.randrange(1, 4) if depth else 0):
        test = f"next(n) % {rng.randrange(2, 5)}"
        lines += rng.choice(
            [
                [f"if {test} == 0 {{", *block(rng, depth - 1), "} else {", *block(rng, depth - 1), "}"],
                [f"for _ in 0..{test} {{", *block(rng, depth - 1), "}"],
                [f"if {test} == 0 && next(n) % 3 == 0 {{", "return;", "}"],
            ]
        )
        lines += block(rng, 0)
    return lines


@pytest.mark.parametrize("seed", seeds(2))
def test_counts_are_those_of_the_program(seed, tmp_path):
    rng, lines = random.Random(seed), ["fn next(n: &mut u64) -> u64 { *n = *n * 48271 % 2147483647; *n }"]
    for number in range(6):
        lines += [f"fn f{number}<T>(n: &mut u64) {{", *block(rng, 3), "}"]
    calls = "".join(f"f{number}::<u8>(n); f{number}::<u16>(n);" for number in range(5))
    lines.append(f"fn main() {{ let n = &mut 1; for _ in 0..9 {{ {calls} }} }}")
    (tmp_path / "main.rs").write_text("\n".join(lines))
    subprocess.run([program("rustc"), "-Awarnings", "-Cinstrument-coverage", "main.rs"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(["./main"], cwd=tmp_path, env={"LLVM_PROFILE_FILE": "profile"})
    coverage = CoverageMap((tmp_path / "main").read_bytes(), lambda name: name if name.endswith("main.rs") else None)
    profile = (tmp_path / "profile").read_bytes()
    counts = coverage.counts(profile)
    expected = Counter(map(int, printed.split()))
    assert len(expected) > 20
    for line in (number for number, text in enumerate(lines, 1) if text.startswith("println")):
        around = [region for region in counts if region.line <= line <= region.line_last]
        assert (counts[max(around)] if around else 0) == expected[line]
    with pytest.raises(ValueError, match="version 77"):
        coverage.counts(profile[:8] + bytes([77]) + profile[9:])
