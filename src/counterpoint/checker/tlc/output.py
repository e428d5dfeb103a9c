"""Read what TLC writes: the messages of `-tool`, its values, and the graph of `-dump dot`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

# TLC's message codes.
INVARIANT_VIOLATED_AT_START, INVARIANT_VIOLATED, SUCCESS, STATISTICS, STATE = 2107, 2110, 2193, 2199, 2217

_MESSAGE = re.compile(r"@!@!@STARTMSG (\d+):(\d) @!@!@\n(.*?)@!@!@ENDMSG \1 @!@!@", re.DOTALL)
_TOKEN = re.compile(r'"[^"]*"|-?\d+|\w+|<<|>>|\|->|:>|@@|/\\|\S')
_EDGE = re.compile(r"(-?\d+) -> (-?\d+)")
_NODE = re.compile(r'(-?\d+) \[label="((?:[^"\\]|\\.)*)"')
_CLOSERS = {"<<": ">>", "{": "}", "[": "]", "(": ")"}


class Message(NamedTuple):
    code: int
    is_error: bool
    text: str


def messages(output: str) -> list[Message]:
    found = _MESSAGE.findall(output.replace("\r\n", "\n"))
    return [Message(int(code), severity == "1", text.strip()) for code, severity, text in found]


def parse_state(text: str) -> dict[str, Any]:
    """Read `/\\ name = value ...`. Functions become dicts, sequences tuples, and sets frozensets."""
    tokens = iter(_TOKEN.findall(text[text.index("/\\") :]))
    state = {}
    for _ in tokens:
        name, _ = next(tokens), next(tokens)
        state[name] = _value(next(tokens), tokens)
    return state


def _value(first: str, tokens: Iterator[str]) -> Any:
    if first not in _CLOSERS:
        return int(first) if first.lstrip("-").isdigit() else first.strip('"')
    items = []
    while (token := next(tokens)) != _CLOSERS[first]:
        if token not in (",", "|->", ":>", "@@"):
            items.append(_value(token, tokens))
    if first in "[(":
        return dict(zip(items[::2], items[1::2], strict=True))
    return tuple(items) if first == "<<" else frozenset(items)


class Dump(NamedTuple):
    """The graph, by TLC's fingerprints. The first state is the initial one."""

    states: dict[int, str]
    successors: dict[int, list[int]]


def read_dump(path: Path) -> Dump:
    dump = Dump({}, defaultdict(list))
    with path.open(encoding="ascii", errors="replace") as lines:
        for line in lines:
            if edge := _EDGE.match(line):
                dump.successors[int(edge[1])].append(int(edge[2]))
            elif node := _NODE.match(line):
                dump.states[int(node[1])] = node[2]
    return dump


def unescape(label: str) -> str:
    return re.sub(r"\\(.)", lambda found: "\n" if found[1] == "n" else found[1], label)
