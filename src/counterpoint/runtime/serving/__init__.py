"""Serve a run to agents over MCP, and to people as a live page."""
