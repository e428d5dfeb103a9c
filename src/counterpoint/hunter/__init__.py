"""Bugs in implementations: a simulator and a test runner that judge, and agents that propose."""
