"""Measure design, repair and runs over a folder of tasks."""
