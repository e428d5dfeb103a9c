"""For each planted bug and five seeds: what a free search of 120 runs costs, up to a finding that has replayed."""

import os
from pathlib import Path

from adapter import PLANTED

from counterpoint.hunter.hunting import hunt


def stop_at_first(result):
    if result.findings:
        raise KeyboardInterrupt  # A hunt that is interrupted returns what it has.


if __name__ == "__main__":
    adapter = Path(__file__).with_name("adapter.py")
    for bug in PLANTED:
        for seed in range(1, 6):
            start = sum(os.times()[:4])  # The workers' time is in it, once they have ended.
            flags = {"knobs": {"bug": bug}, "scenarios": [], "runs_max": 120, "seed": seed, "jobs": 1}
            findings = hunt(adapter, progress=stop_at_first, **flags).findings
            found = f"{findings[0].name} in {findings[0].steps} steps" if findings else "nothing"
            print(f"{bug}, seed {seed}: {sum(os.times()[:4]) - start:.1f} CPU s, {found}", flush=True)
