"""The system under test: a running adapter, its description and its pack."""

from collections.abc import Callable, Mapping
from functools import cache
from random import Random
from typing import Any

from pydantic import ValidationError

from counterpoint.errors import CounterpointError, suggestion
from counterpoint.hunter.adapter import AdapterError, Description
from counterpoint.hunter.adapter.drivers import Driver
from counterpoint.hunter.simulator.cluster import HOOKS, Cluster, Observer
from counterpoint.hunter.simulator.faults import CONDUCTS, FAULTS, Conduct, has_byzantine
from counterpoint.hunter.simulator.oracle import NoPanic
from counterpoint.hunter.simulator.pack import Pack
from counterpoint.hunter.simulator.steps import Config
from counterpoint.hunter.stored import first_problem

_PREREQUISITES = {
    "restart": "crash",
    "crash_mid_step": "crash",
    "lose_unsynced": "restart",
    "fail_storage": "slow_storage",
}


class System:
    """All that stays the same from run to run. Raises `AdapterError` if the description does not fit its pack.

    `pinned` gives knobs, or `nodes`, one value for every run.
    """

    def __init__(self, driver: Driver, load_pack: Callable[[str], Pack], pinned: Mapping[str, Any]) -> None:
        self.driver, self.pinned = driver, pinned
        self.description = _pin(_describe(driver), self.pinned)
        self.pack = load_pack(self.description.pack)
        _check(self.description, self.pack)
        driver.prepare(self.description)
        self.latest: Cluster | None = None
        """That of the run which began last."""
        self.plain_knobs = {name: values[0] for name, values in self.description.knobs.items()}
        self.faults = self.description.faults
        self.independent_actions = {name for name in self.description.actions if self.pack.actions[name].is_independent}
        self.slowness = 2 if self.description.clock else 1
        """With a clock, many steps only let time pass."""
        self.run_lengths = [each * self.slowness for each in self.pack.run_lengths]
        self.oracles = [oracle for oracle in self.pack.oracles if oracle.needs <= self.description.observes]
        self.invariants = {NoPanic.name, *(oracle.name for oracle in self.oracles)}
        observers = [self.pack.view, *self.oracles]
        self.hooks = {
            hook: [at for at, each in enumerate(observers) if getattr(each, hook) is not getattr(Observer, hook)]
            for hook in HOOKS
        }
        """For each hook, the positions of the observers that override it. The view is the first."""
        self._needs = {at: observers[at].needs for at in self.hooks["changed"]}
        self.watchers = cache(self._watchers)

    def _watchers(self, *fields: str) -> tuple[int, ...]:
        """The positions of the observers that must hear when these fields change."""
        return tuple(at for at, needs in self._needs.items() if not needs.isdisjoint(fields))

    def draw_config(self, random: Random, *, nodes: int | None = None, faulty: int | None = None) -> Config:
        nodes = nodes or random.choice(self.description.nodes)
        knobs = {name: random.choice(values) for name, values in self.description.knobs.items()}
        config = Config(nodes, knobs, random.getrandbits(16))
        if not has_byzantine(self.faults):
            return config
        most = self.pack.tolerated(nodes)
        count = faulty if faulty is not None else most if random.random() < 0.8 else random.randint(0, most)
        conducts: list[Conduct] = ["honest", *(each for each in CONDUCTS if count and CONDUCTS[each][0] in self.faults)]
        return config._replace(
            faulty=tuple(sorted(random.sample(range(nodes), count))),
            twins=bool(count) and "twins" in self.faults and random.random() < 0.5,
            conduct=random.choice(conducts),
        )

    def fit(self, config: Config) -> Config:
        """Adapt a stored configuration to this adapter's knobs. Raises if it needs faults that are not promised."""
        config = config._replace(nodes=self.pinned.get("nodes", config.nodes))
        knobs = {name: config.knobs.get(name, plain) for name, plain in self.plain_knobs.items()}
        used = {"twins"} if config.twins else set()
        used |= {CONDUCTS[config.conduct][0]} if config.conduct in CONDUCTS else set()
        if len(set(config.faulty) & set(range(config.nodes))) != len(config.faulty):
            raise CounterpointError("The recipe is damaged. config.faulty repeats a node, or names none of the run.")
        allowed = self.pack.tolerated(config.nodes) if has_byzantine(self.faults) else 0
        if len(config.faulty) > allowed or not used <= self.faults:
            raise CounterpointError("Its Byzantine nodes do more than this target promises to survive.")
        return config._replace(knobs=knobs | {name: value for name, value in self.pinned.items() if name in knobs})


def _describe(driver: Driver) -> Description:
    try:
        return Description.model_validate(driver.exchange([("describe", {})])[0].get("description"))
    except ValidationError as error:
        raise AdapterError(f"The adapter's description is not valid. {first_problem(error)}") from None


def _pin(description: Description, pinned: Mapping[str, Any]) -> Description:
    fields = description.model_dump()
    for name, value in pinned.items():
        if name == "nodes":
            fields["nodes"] = [value]
        elif name in description.knobs:
            fields["knobs"][name] = [value]
        else:
            known = ["nodes", *description.knobs]
            offer = suggestion(name, known, f"It has {', '.join(known)}.")
            raise CounterpointError(f"The target has no knob {name!r}. {offer}")
    try:
        return Description.model_validate(fields)
    except ValidationError as error:
        raise CounterpointError(f"A value of --set does not fit. {first_problem(error)}") from None


def _check(description: Description, pack: Pack) -> None:
    if not pack.oracles:
        raise AdapterError(f"The pack {pack.name} has no oracles. It serves native tests, not adapters.")
    if not 1 <= description.pack_version <= pack.version:
        raise AdapterError(f"The adapter needs version {description.pack_version} of the pack {pack.name}. Upgrade it.")
    traits = {each.on for each in (*description.timers.values(), description.clock) if each and each.on}
    for noun, used, known in (
        ("fault", description.faults, pack.faults.keys() & FAULTS.keys()),
        ("action", description.actions, pack.actions.keys()),
        ("trait", traits, pack.view.traits.keys()),
    ):
        for name in sorted(set(used) - known):
            offer = suggestion(name, known, f"It has {', '.join(sorted(known)) or 'none'}.")
            raise AdapterError(f"The adapter names the {noun} {name!r}, which the pack {pack.name} lacks. {offer}")
    if pack.probe and pack.probe not in description.actions:
        raise AdapterError(f"An adapter for the pack {pack.name} needs the action {pack.probe!r}. Add it.")
    for name in description.answered_everywhere:
        if name not in description.actions or not pack.actions[name].is_request:
            raise AdapterError(
                f"`answered_everywhere` has {name!r}, which is none of the adapter's requests. Remove it."
            )
    if not (description.actions or description.timers or description.clock):
        raise AdapterError("The adapter describes no action and no timer, so nothing could happen. Add some.")
    for fault, needed in _PREREQUISITES.items():
        if fault in description.faults and needed not in description.faults:
            raise AdapterError(f"The fault {fault!r} makes no sense without {needed!r}. Name both, or neither.")
