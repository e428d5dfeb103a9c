"""For each planted bug and five seeds, how long it takes to a finding that is shrunk and has replayed.

The hunt is the default one, less the bug's own pattern.
"""

import os
from contextlib import suppress
from pathlib import Path

from adapter import PLANTED

from counterpoint.hunter.hunting import Hunt
from counterpoint.hunter.packs import load_pack
from counterpoint.hunter.results import HuntResult
from counterpoint.hunter.scenarios import patterns


def stop_at_first(result: HuntResult) -> None:
    if result.findings:
        raise StopIteration


def cpu_seconds() -> float:
    """Of this process and its workers, once they have ended."""
    return sum(os.times()[:4])


if __name__ == "__main__":
    adapter = Path(__file__).with_name("adapter.py")
    for bug in PLANTED:
        others = [each for each in patterns(load_pack("bft")) if each.name != bug]
        for seed in range(5):
            start = cpu_seconds()
            with Hunt(adapter, knobs={"bug": bug}, jobs=1, progress=stop_at_first) as hunt, suppress(StopIteration):
                hunt.search(others, directed=0.3, runs_max=5_000, seed=seed)
            result = hunt.result()
            found = [f"{each.invariant} in {each.steps} steps" for each in result.findings] or ["nothing"]
            print(f"{bug}, seed {seed}: {cpu_seconds() - start:.1f} CPU s, {result.runs} runs, {found[0]}", flush=True)
