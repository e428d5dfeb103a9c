"""Configuration to paste into an MCP host."""

import sys
from typing import Any

from counterpoint.runtime.runs import Run


def host_configuration(run: Run, agent: str, url: str | None) -> dict[str, Any]:
    """For one agent: through the server at `url`, or else through a process that the host starts."""
    server: dict[str, Any]
    if url:
        server = {"type": "http", "url": f"{url}/mcp", "headers": {"Authorization": f"Bearer {run.token(agent)}"}}
    else:
        arguments = ["-m", "counterpoint", "serve", run.id, "--stdio"]
        environment = {"COUNTERPOINT_DB": run.db, "COUNTERPOINT_TOKEN": run.token(agent)}
        server = {"type": "stdio", "command": sys.executable, "args": arguments, "env": environment}
    return {"mcpServers": {"counterpoint": server}}
