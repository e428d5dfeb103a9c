"""Allocate and grow the kernel's arrays."""

import contextlib
import copy
import mmap
from array import array
from collections import deque
from collections.abc import Iterable, MutableSequence
from typing import Any, cast

from counterpoint.checker import kernel
from counterpoint.checker.engine import Engine
from counterpoint.checker.kernel.memory import Batch, Model, Store, Walk
from counterpoint.checker.kernel.store import LOOKAHEAD

_MAPPED_BYTES_MIN = 1 << 20
_COUNT_MAX = (1 << 32) - 2


def allocate(code: Any, count: int) -> MutableSequence[int]:
    """An array of zeros. A large one costs memory only where it is touched, and asks for huge pages."""
    size = array(code).itemsize * max(count, 1)
    if size < _MAPPED_BYTES_MIN or not hasattr(mmap, "MAP_PRIVATE"):
        return cast("MutableSequence[int]", memoryview(bytearray(size)).cast(code))
    try:
        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError from None
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return cast("MutableSequence[int]", memoryview(memory).cast(code))


def _grown(items: MutableSequence[int], code: str, used: int, needed: int) -> MutableSequence[int]:
    if needed <= len(items):
        return items
    larger = allocate(code, 3 * needed)
    larger[:used] = items[:used]
    return larger


def new_batch(model: Model, states_max: int) -> Batch:
    batch = Batch()
    batch.outputs_max = model.moves_max + states_max * min(model.moves_max, 12)
    batch.inputs = allocate("q", states_max * model.width)
    batch.outputs = allocate("q", batch.outputs_max * model.width)
    batch.hashes = allocate("q", batch.outputs_max + LOOKAHEAD)
    batch.ends, batch.own_ends = allocate("q", states_max), allocate("q", states_max)
    batch.settled, batch.status = allocate("B", states_max), allocate("q", 2)
    # The padding keeps the scratch space of two threads off each other's cache lines.
    for name in ("nodes", "first_moves", "weights", "members", "stamps", "chosen", "moves", "positions"):
        setattr(batch, name, allocate("q", model.moves_max + 16))
    return batch


class Graph:
    """The states found so far and, if some agent has a loop, the edges between them."""

    def __init__(self, engine: Engine, model: Model, first: list[int], *, states_max: int, keeps_edges: bool) -> None:
        self._engine = engine
        self.expanded = 0
        self.store = store = Store()
        store.width, store.states_max, store.keeps_edges = model.width, min(states_max, 1 << 30), keeps_edges
        store.slot_bits, store.slots, store.counts = 8, allocate("q", 1 << 8), allocate("q", 2)
        store.states, store.settled = allocate("q", 1), allocate("B", 1)
        store.parents, store.edges, store.first_edges = (allocate("I", 1) for _ in range(3))
        self._seed(model, first)

    def _seed(self, model: Model, first: list[int]) -> None:
        batch = new_batch(model, 1)
        batch.outputs[: model.width] = array("q", first)
        batch.hashes[0], batch.ends[0] = kernel.hash_of(model, batch, 0), 1
        self.add(batch, 1)
        self.expanded = 0

    def __len__(self) -> int:
        return self.store.counts[0]

    @property
    def bytes_used(self) -> int:
        """With what the walks over it, or a copy made to grow it, will need."""
        store = self.store
        arrays = len(self) * (8 * store.width + 4) + 4 * store.counts[1] + (25 * len(self) if store.keeps_edges else 0)
        return arrays + (8 << store.slot_bits)

    def words(self, first: int, count: int = 1) -> MutableSequence[int]:
        return self.store.states[first * self.store.width : (first + count) * self.store.width]

    def add(self, batch: Batch, state_count: int) -> bool:
        """Add the successors of the next states to expand. Returns whether the limit on states allowed them all."""
        if state_count:
            self._reserve(batch.ends[state_count - 1])
        complete = self._engine.call(kernel.insert, self.store, batch, self.expanded, state_count)
        self.expanded += complete
        return complete == state_count

    def _reserve(self, more: int) -> None:
        store, states, edges = self.store, len(self), self.store.counts[1]
        if edges + more > _COUNT_MAX:
            raise MemoryError
        store.states = _grown(store.states, "q", states * store.width, (states + more) * store.width)
        store.parents = _grown(store.parents, "I", states, states + more)
        if store.keeps_edges:
            store.settled = _grown(store.settled, "B", self.expanded, states + 1)
            store.first_edges = _grown(store.first_edges, "I", self.expanded + 1, states + 2)
            store.edges = _grown(store.edges, "I", edges, edges + more)
        if 4 * (states + more) > 3 << store.slot_bits:
            old, bits = copy.copy(store), (2 * (states + more)).bit_length()
            store.slots, store.slot_bits = allocate("q", 1 << bits), bits
            self._engine.call(kernel.rehash, store, old)

    def set_width(self, width: int) -> None:
        if width != self.store.width:
            old = copy.copy(self.store)
            self.store.states, self.store.width = allocate("q", 2 * len(self) * width), width
            self._engine.call(kernel.restride, self.store, old)

    def close(self) -> None:
        """Free the table, once no more states will be added."""
        self.store.slots = allocate("q", 1)

    def find_trap(self) -> int:
        return self._engine.call(kernel.find_trap, self.store, self._walk(), self.expanded)

    def find_cycle(self) -> int:
        return self._engine.call(kernel.find_cycle, self.store, self._walk(), self.expanded)

    def _walk(self) -> Walk:
        walk = Walk()
        for name in Walk.__annotations__:
            setattr(walk, name, allocate("I", self.expanded))
        return walk

    def path_to(self, state: int) -> list[int]:
        """The states after the first on a shortest way to this one."""
        path = []
        while state:
            path.append(state)
            state = self.store.parents[state]
        return path[::-1]

    def loop_from(self, start: int) -> list[int]:
        """The states of a shortest cycle, which ends with `start`."""
        came_from: dict[int, int] = {}
        pending = deque([start])
        while start not in came_from:
            state = pending.popleft()
            for successor in self._successors(state):
                if successor not in came_from:
                    came_from[successor] = state
                    pending.append(successor)
        loop = [start]
        while came_from[loop[-1]] != start:
            loop.append(came_from[loop[-1]])
        return loop[::-1]

    def _successors(self, state: int) -> Iterable[int]:
        store = self.store
        return store.edges[store.first_edges[state] : store.first_edges[state + 1]] if state < self.expanded else ()
