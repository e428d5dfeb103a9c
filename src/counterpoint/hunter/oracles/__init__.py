"""Oracles that serve more than one pack."""
