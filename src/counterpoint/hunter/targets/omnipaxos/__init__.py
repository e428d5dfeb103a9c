"""OmniPaxos, as a child process."""

from pathlib import Path

from counterpoint.hunter.targets import Target
from counterpoint.hunter.targets.rust import rust_target

SUMMARY = "OmniPaxos (Rust), 0.2.4"
EXAMPLE = "omnipaxos@0.2.4"


def prepare(version: str) -> Target:
    return rust_target("omnipaxos", version, Path(__file__).parent, crate="omnipaxos", default_features=False)
