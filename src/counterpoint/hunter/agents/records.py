"""The short typed records that pass between the agents. Each is bounded, and so every prompt is."""

import json
from posixpath import normpath
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from counterpoint.errors import CounterpointError, Place
from counterpoint.hunter.stored import first_problem
from counterpoint.llm.loop import fenced


def clip(text: str, characters_max: int) -> str:
    """One line of valid text."""
    line = " ".join(text.encode(errors="replace").decode().split())
    return line if len(line) <= characters_max else f"{line[: characters_max - 3]}..."


Sentence = Annotated[str, Field(min_length=1), AfterValidator(lambda text: clip(text, 400))]
Word = Annotated[str, Field(max_length=200)]

Status = Literal["open", "confirmed", "known", "lead", "held", "untested", "inapplicable", "refused", "repeated"]
"""`confirmed`: the judge made a new finding. `known`: only one that it had made before. `lead`: a test fails, and has
no fix that holds. `held`: nothing broke. `untested`: no test that could be judged. `inapplicable`: Strategy says that
the assignment does not fit this code. `refused`: no legal hypothesis. `repeated`: only one tried before."""
TESTED: tuple[Status, ...] = ("confirmed", "known", "lead", "held")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class Survey(Record):
    protocol: Sentence
    """What it implements, with its optional features."""
    pack: Word
    fault_model: Literal["crash", "byzantine", "other"]
    faults: tuple[Word, ...] = Field(default=(), max_length=30)
    """Those of the pack's faults that it claims to survive. Leave this empty if it claims all, or does not say."""
    promises: tuple[Sentence, ...] = Field(default=(), max_length=8)
    """What it guarantees, and what it demands of its callers."""
    key_files: tuple[Word, ...] = Field(default=(), max_length=12)
    test_helpers: tuple[Sentence, ...] = Field(default=(), max_length=6)
    """How its tests build a system and inject faults, each with its file."""


class Action(Record):
    what: Sentence
    fault: Word | None = None
    """The fault of the fault model that this is, if it is one."""
    node: int | None = None
    """For a Byzantine fault, who commits it."""
    signs_as: tuple[int, ...] = Field(default=(), max_length=16)
    """For a Byzantine fault, the nodes in whose names it makes new signatures."""


class Suspect(Record):
    path: Word
    first_line: int = Field(ge=1)
    last_line: int = Field(ge=1)

    def __str__(self) -> str:
        return f"{self.path}:{self.first_line}-{self.last_line}"

    def holds(self, place: Place) -> bool:
        return normpath(self.path) == place.path and self.first_line <= place.line <= self.last_line


class Hypothesis(Record):
    name: str = Field(pattern=r"^[a-z][a-z0-9_]{0,47}$")
    claim: Sentence
    """The assumption that the code makes, and how it fails."""
    nodes: int = Field(default=3, ge=1, le=100)
    """The size of the cluster. Nodes are numbered from 0."""
    byzantine: tuple[int, ...] = Field(default=(), max_length=100)
    """The nodes that may lie."""
    preconditions: tuple[Sentence, ...] = Field(max_length=6)
    actions: tuple[Action, ...] = Field(min_length=1, max_length=12)
    invariant: Word
    """The name of the invariant that should break."""
    observation: Sentence
    """What would show that."""
    suspects: tuple[Suspect, ...] = Field(default=(), max_length=4)
    """The lines at fault."""

    @property
    def faults(self) -> tuple[str, ...]:
        return tuple(action.fault for action in self.actions if action.fault)


class Review(Record):
    objection: Literal["none", "unreachable_state", "promise_never_made", "fault_not_allowed", "wrong_test"]
    reason: Sentence
    """With the file and line that show it."""


class Pattern(Record):
    name: str
    idea: str
    invariant: str


class Steering(Record):
    """What the user asks of the hunt."""

    hypotheses: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """Where the suspected lines must be. None stands for anywhere."""
    change: str = ""
    """The diff that is under test."""


class Assignment(Record):
    """What the Orchestrator asks of Strategy."""

    kind: Literal["given", "open", "pattern", "variant"]
    """The user's idea, its own reading of the code, a known pattern, or a variant of a bug that was found."""
    topic: str
    """The user's words, the file to read, the pattern's name, or the way of varying."""
    text: str


class Attempt(Record):
    """One assignment, and what has come of it so far."""

    assignment: Assignment
    status: Status = "open"
    hypothesis: Hypothesis | None = None
    note: str = ""
    test: str = ""
    """The last scenario or test that the judge saw."""
    fix: str = ""
    """The last fix of that test."""
    review: Review | None = None
    was_confirmed: bool = False
    """Then each resumption judges its test again."""


Kind = TypeVar("Kind", bound=Record)


def json_in(reply: str) -> str:
    text = fenced(reply, "{") or reply
    if "{" not in text:
        raise CounterpointError("There is no JSON object in the reply. Give one, in a fenced block.")
    return text[text.index("{") : text.rfind("}") + 1]


def parse(kind: type[Kind], reply: str) -> Kind:
    try:
        return kind.model_validate_json(json_in(reply))
    except ValidationError as error:
        raise CounterpointError(first_problem(error)) from None


def answer_with(kind: type[Record]) -> str:
    def lean(value: Any) -> Any:
        return {key: lean(each) for key, each in value.items() if key != "title"} if isinstance(value, dict) else value

    schema = json.dumps(lean(kind.model_json_schema()), separators=(",", ":"))
    return f"Answer with one JSON object in a fenced block. Its schema:\n{schema}"
