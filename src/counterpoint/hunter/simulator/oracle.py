"""The base class of oracles, and the two invariants that the simulator itself reports."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar, cast

from counterpoint.hunter.simulator.cluster import Grade, Observer, Signature, View

PackView = TypeVar("PackView", bound=View)


class Oracle(Observer, Generic[PackView]):
    """Checks one invariant, which the first line of its docstring states. It runs if the adapter observes its `needs`.

    It must be sound: it may report only what is wrong whatever happened in the parts that it cannot observe.
    """

    name: ClassVar[str]
    grade: ClassVar[Grade]

    @cached_property
    def view(self) -> PackView:
        """The pack's view. Subclass `Oracle[MyView]` to give it that type."""
        return cast(PackView, self.cluster.view)

    @cached_property
    def seen(self) -> dict[Any, Any]:
        """For what the oracle has to remember during the run. It starts empty."""
        return {}

    @classmethod
    def statement(cls) -> str:
        return (cls.__doc__ or cls.name).split("\n")[0]

    @classmethod
    def is_promised(cls, knobs: Mapping[str, Sequence[Any]]) -> bool:
        """Whether the target promises this under some of these values of its knobs. If not, it is not listed as
        checked, and the oracle must stay silent."""
        return True

    def report(self, summary: str, *, how: str = "", detail: str = "") -> None:
        """Record a violation. `how` is a word that tells apart the ways in which this invariant can fail. `detail`
        tells bugs apart in the place of the message that was being handled, where one bug shows at many."""
        self.cluster.report(Signature(self.name, how), self.grade, summary, detail=detail)


class NoPanic(Oracle[View]):
    """The library never panics, or lets an exception out."""

    name, grade = "no_panic", "harm"  # `Effects` reports it.


class Progress(Oracle[View]):
    """Once the faults have healed, requests succeed and every member catches up."""

    name, grade = "progress", "harm"  # `heal` reports it.
