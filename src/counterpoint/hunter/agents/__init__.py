"""Three agents that hunt with a model: Orchestrator, Strategy and TestGen. None of them judges anything."""

from counterpoint.hunter.agents.hunting import hunt_with_model
from counterpoint.hunter.agents.results import ModelHuntResult

__all__ = ["ModelHuntResult", "hunt_with_model"]
