"""The code that goes into the sandbox with a test, and records what the runner knows."""
