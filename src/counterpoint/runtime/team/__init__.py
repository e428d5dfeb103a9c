"""Play every agent of a run at once, with a model or a person in each role."""

from counterpoint.runtime.team.playing import TeamResult, play, play_async

__all__ = ["TeamResult", "play", "play_async"]
