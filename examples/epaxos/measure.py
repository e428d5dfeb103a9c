"""For each planted bug and five seeds, how long free search takes to a finding that is shrunk and has replayed."""

import os
from pathlib import Path

from adapter import PLANTED

from counterpoint.hunter.hunting import hunt
from counterpoint.hunter.results import HuntResult


def stop_at_first(result: HuntResult) -> None:
    if result.findings:
        raise KeyboardInterrupt  # A hunt that is interrupted returns what it has.


def cpu_seconds() -> float:
    """Of this process and its workers, once they have ended."""
    return sum(os.times()[:4])


if __name__ == "__main__":
    adapter = Path(__file__).with_name("adapter.py")
    for bug in PLANTED:
        for seed in range(5):
            start = cpu_seconds()
            result = hunt(adapter, knobs={"bug": bug}, scenarios=[], seed=seed, jobs=1, progress=stop_at_first)
            found = [f"{each.invariant} in {each.steps} steps" for each in result.findings] or ["nothing"]
            print(f"{bug}, seed {seed}: {cpu_seconds() - start:.1f} CPU s, {result.runs} runs, {found[0]}", flush=True)
