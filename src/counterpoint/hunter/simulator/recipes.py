"""A schedule as the recipe in a finding's file, and back."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from counterpoint.errors import CounterpointError
from counterpoint.hunter.simulator.cluster import Signature
from counterpoint.hunter.simulator.replay import Counterexample
from counterpoint.hunter.simulator.steps import ON_MESSAGES, ON_STORAGE, STEP_KINDS, Config, Schedule, Step
from counterpoint.hunter.simulator.system import System
from counterpoint.hunter.stored import first_problem


class _Recipe(BaseModel, extra="forbid"):
    pack_version: int
    how: str
    toolchain: str = ""
    config: Config
    steps: tuple[Step, ...] = Field(max_length=100_000)


def recipe_of(system: System, example: Counterexample) -> dict[str, Any]:
    return _recipe(system, example.schedule, example.violation.signature.how)


def abandoned_recipe(system: System) -> dict[str, Any] | None:
    """Of the latest run, as far as it got."""
    cluster = system.latest
    return _recipe(system, Schedule(cluster.config, tuple(cluster.steps)), "abandoned") if cluster else None


def _recipe(system: System, schedule: Schedule, how: str) -> dict[str, Any]:
    config, steps = schedule
    return {
        "pack_version": system.pack.version,
        "how": how,
        **({"toolchain": system.description.toolchain} if system.description.toolchain else {}),
        "config": _without_defaults(config),
        "steps": [_without_defaults(step) for step in steps],
    }


def _without_defaults(record: Config | Step) -> dict[str, Any]:
    return {key: value for key, value in record._asdict().items() if value != record._field_defaults.get(key)}


def schedule_of(system: System, finding: dict[str, Any]) -> tuple[Schedule, Signature]:
    """The schedule of a stored finding, fitted to this target, and the violation that it should end with."""
    try:
        recipe = _Recipe.model_validate(finding["recipe"])
    except ValidationError as error:
        raise CounterpointError(f"The recipe is damaged. {first_problem(error)}") from None
    if finding.get("pack") != system.pack.name or recipe.pack_version > system.pack.version:
        wanted = f"version {recipe.pack_version} of the pack {finding.get('pack')}"
        raise CounterpointError(
            f"It needs {wanted}, and the target has version {system.pack.version} of {system.pack.name}."
        )
    if finding["invariant"] not in system.invariants:
        raise CounterpointError(f"The target does not show enough to check {finding['invariant']}.")
    config = system.fit(recipe.config)
    for number, step in enumerate(recipe.steps):
        if not _is_whole(system, step, len(config.identities)):
            raise CounterpointError(
                f"The recipe is damaged. steps[{number}] lacks a part, or names no node of the run."
            )
    return Schedule(config, recipe.steps), Signature(finding["invariant"], recipe.how)


@contextmanager
def taking_recipe() -> Iterator[None]:
    """Around the replay of stored steps. Only then do the arguments of a pack's actions show whether they fit."""
    try:
        yield
    except (LookupError, TypeError) as error:
        raise CounterpointError(f"The recipe is damaged: a step's arguments do not fit ({error!r}).") from None


def _is_whole(system: System, step: Step, nodes: int) -> bool:
    args, kind, action = step.args or {}, STEP_KINDS.get(step.do), system.pack.actions.get(step.do)
    required: Mapping[str, Any] = {"lose": int} if step.loses_writes else kind.arguments if kind else {}
    required = {"op": int} if action and action.is_request else required
    if not all(isinstance(args.get(key), expected) for key, expected in required.items()):
        return False
    named = [value for key, value in args.items() if key.endswith("peer")]
    named += [
        each for key, value in args.items() if key.endswith("peers") and isinstance(value, list) for each in value
    ]
    needs_name = step.do in ON_MESSAGES + ON_STORAGE
    return needs_name == bool(step.message) and all(type(n) is int and 0 <= n < nodes for n in named)
