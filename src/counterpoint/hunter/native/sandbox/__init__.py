"""Runs code that nobody has read: no network, no home folder, no inherited environment, and limits."""

from counterpoint.hunter.native.sandbox.jobs import Ended, Job, Limit, Limits
from counterpoint.hunter.native.sandbox.kinds import Bubblewrap, Container, Sandbox, Unconfined, find_sandbox

__all__ = ["Bubblewrap", "Container", "Ended", "Job", "Limit", "Limits", "Sandbox", "Unconfined", "find_sandbox"]
