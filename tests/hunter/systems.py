"""Run the simulator in the test's own process."""

import fcntl
import shutil
from pathlib import Path

from counterpoint.files import cache_folder
from counterpoint.hunter.adapter import Adapter
from counterpoint.hunter.adapter.drivers import Driver, PythonDriver
from counterpoint.hunter.packs import load_pack
from counterpoint.hunter.scenarios.loading import patterns
from counterpoint.hunter.search.batches import Batch
from counterpoint.hunter.simulator.execution import Execution
from counterpoint.hunter.simulator.system import System
from counterpoint.hunter.targets import resolve


def never():
    return False


def system_of(source, **knobs):
    """`source` is a target's name, an adapter or a driver."""
    if isinstance(source, Adapter):
        source = PythonDriver(source)
    return System(source if isinstance(source, Driver) else resolve(str(source)).open(), load_pack, knobs)


def patterns_of(pack):
    return {each.name: each for each in patterns(load_pack(pack))}


def search(system, runs, *scenarios, directed=1.0):
    """Some runs, without shrinking. `runs` is how many, or their numbers."""
    return Batch(0, range(runs) if isinstance(runs, int) else runs, scenarios, directed)(system, never)


def invariants(found):
    return {bucket.signature.invariant for bucket in found.examples}


def finds(system, invariant, runs_max, *scenarios):
    return any(invariant in invariants(search(system, [number], *scenarios)) for number in range(runs_max))


class Script:
    """One run, a step at a time. Knobs that are not given have their plainest values."""

    def __init__(self, system, config):
        self.execution = Execution(system, system.fit(config), verbose=True)
        self.cluster, self.network = self.execution.cluster, self.execution.cluster.network

    def do(self, verb, node=None, **args):
        assert self.execution.do(verb, None if node is None else self.cluster.nodes[node], args)

    def deliver(self, *links, verb="deliver", until=None):
        """All that is or gets on these links, or on any, oldest first. It stops before a message of type `until`."""
        while not self.cluster.is_over:
            heads = [queue[0] for link, queue in self.network.links.items() if link in links or not links]
            if not heads or min(heads).name.type == until:
                break
            assert self.execution.do_with(verb, min(heads))

    def lose_all(self):
        for link in list(self.network.links):
            self.network.take_all(link)

    @property
    def broken(self):
        return {str(signature) for signature in self.cluster.violations}


def edited(target, name, edits):
    """A shipped target on a copy of its library. `edits` has, for each file, the texts to replace. The copy is kept in
    the cache, and with it its build."""
    source, copy = resolve(target).source, cache_folder() / "tests" / f"{name} {target.replace('@', ' ')}"
    copy.parent.mkdir(exist_ok=True)
    with Path(f"{copy}.lock").open("w") as lock:  # Tests run in several processes.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not copy.exists():
            shutil.copytree(source, copy, copy_function=shutil.copyfile)
            for folder in (copy, *filter(lambda path: path.is_dir(), copy.rglob("*"))):
                folder.chmod(0o755)
        for file, replacements in edits.items():
            text = (source / file).read_text()
            for right, wrong in replacements.items():
                assert text.count(right) == 1, right
                text = text.replace(right, wrong)
            if (copy / file).read_text() != text:
                (copy / file).write_text(text)
    return f"{target.partition('@')[0]}@{copy}"


def settle(moves):
    moves.execution.flush()
    while links := moves.delays.open_links():
        message = moves.cluster.network.take(links[0], 0)
        if not moves.delays.keeps(message):
            moves.deliver(message)
            moves.execution.flush()
