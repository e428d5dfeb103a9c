"""Hold agents to a protocol while they work."""
