"""From a task in prose to a topology, and from that to a verified protocol."""
