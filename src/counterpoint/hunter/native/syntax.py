"""One view of Go, Rust and Python source, for the few questions that the judge asks of a test's text."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import NamedTuple

from tree_sitter import Language, Node, Parser


@dataclass(frozen=True, kw_only=True)
class Grammar:
    """What a language's parser calls things. A tuple of strings names the fields of a node."""

    module: str
    functions: Collection[str]
    fields: Mapping[str, str]
    """The nodes that declare a field."""
    members: Mapping[str, tuple[str, str]]
    """Owner and name, as in `owner.name`."""
    assignments: Mapping[str, tuple[str, str]]
    """Place and value."""
    entries: Mapping[str, tuple[str, str]]
    """Field and value, where a record is built."""
    branches: Mapping[str, tuple[str, ...]]
    """The parts that choose the branch."""
    loops: Mapping[str, tuple[str, ...]]
    gives_up: str
    """Matches a statement that fails whenever it is reached, so that the real check is the branch around it."""
    asserts: str = ""
    """Matches an assertion, where the runner cannot tell one from another panic."""

    def parse(self, text: str) -> Node:
        return _parser(self.module).parse(text.encode()).root_node

    def parse_expanded(self, text: str) -> Node:
        """Rust's parser does not look into a macro's arguments. Here `assert!(x)` reads as the call `assert_(x)`."""
        return self.parse(re.sub(r"(?<=\w)!(?=\()", "_", text) if self.module == "tree_sitter_rust" else text)


@cache
def _parser(module: str) -> Parser:
    return Parser(Language(import_module(module).language()))


def walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.named_children)


def ancestors(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield (node := parent)


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def part(node: Node, field: str) -> str:
    return text_of(node.child_by_field_name(field))


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def lines_of(node: Node) -> range:
    return range(line_of(node), node.end_point[0] + 2)


def spliced(text: str, insertions: list[tuple[int, str]]) -> str:
    """Insert at byte offsets. No insertion has a newline, so every line keeps its number."""
    data, pieces, done = text.encode(), [], 0
    for offset, addition in sorted(insertions, key=lambda insertion: insertion[0]):
        pieces += [data[done:offset], addition.encode()]
        done = offset
    return b"".join([*pieces, data[done:]]).decode()


def code_only(root: Node) -> str:
    """The text without its comments."""
    data = bytearray(b" " * root.start_byte + (root.text or b""))
    for node in walk(root):
        if node.type.endswith("comment"):
            data[node.start_byte : node.end_byte] = b" " * (node.end_byte - node.start_byte)
    return data.decode(errors="replace")


class Names(NamedTuple):
    functions: frozenset[str] = frozenset()
    fields: frozenset[str] = frozenset()

    def joined(self, other: "Names") -> "Names":
        return Names(self.functions | other.functions, self.fields | other.fields)


def declared(grammar: Grammar, root: Node) -> Names:
    functions, fields = set(), set()
    for node in walk(root):
        if node.type in grammar.functions or node.type == "class_definition":
            functions.add(part(node, "name"))
        elif node.type in grammar.fields:
            fields |= {text_of(name) for name in node.children_by_field_name(grammar.fields[node.type])}
        elif node.type == "assignment":  # Python declares a field by giving it a value or a type.
            left = part(node, "left")
            if left.startswith("self.") or node.child_by_field_name("type"):
                fields.add(left.removeprefix("self."))
    return Names(frozenset(functions), frozenset(fields))


def choosers(grammar: Grammar, node: Node) -> list[Node]:
    """The expressions that decide what a branch or a loop does."""
    fields = grammar.branches.get(node.type) or grammar.loops.get(node.type) or ()
    found = [child for field in fields for child in node.children_by_field_name(field)]
    for child in node.named_children if node.type in grammar.branches or node.type in grammar.loops else ():
        if child.type in ("elif_clause", "expression_case", "communication_case"):
            found += filter(None, map(child.child_by_field_name, ("condition", "value", "communication")))
        elif node.type == "for_statement" and not fields and child.type != "block":
            found.append(child)  # Go's loops have no field for this.
    return found


_LEFT_RIGHT = ("left", "right")

GO = Grammar(
    module="tree_sitter_go",
    functions={"function_declaration", "method_declaration", "method_elem"},
    fields={"field_declaration": "name"},
    members={"selector_expression": ("operand", "field")},
    assignments={
        **dict.fromkeys(("short_var_declaration", "assignment_statement", "range_clause"), _LEFT_RIGHT),
        **dict.fromkeys(("var_spec", "const_spec"), ("name", "value")),
        "send_statement": ("channel", "value"),
    },
    entries={"keyed_element": ("key", "value")},
    branches={
        "if_statement": ("condition",),
        "expression_switch_statement": ("value",),
        "type_switch_statement": ("value",),
        "select_statement": (),
    },
    loops={"for_statement": ()},
    gives_up=r"(?!(require|assert)\.Error)[\w.()]+\.(Error|Fatal|Fail|FailNow)f?\(",
)

RUST = Grammar(
    module="tree_sitter_rust",
    functions={"function_item", "function_signature_item"},
    fields={"field_declaration": "name"},
    members={"field_expression": ("value", "field"), "scoped_identifier": ("path", "name")},
    assignments={
        **dict.fromkeys(("assignment_expression", "compound_assignment_expr"), _LEFT_RIGHT),
        **dict.fromkeys(("let_declaration", "let_condition", "for_expression"), ("pattern", "value")),
        **dict.fromkeys(("const_item", "static_item"), ("name", "value")),
    },
    entries={"field_initializer": ("field", "value"), "shorthand_field_initializer": ("", "")},
    branches={"if_expression": ("condition",), "match_expression": ("value",)},
    loops={"while_expression": ("condition",), "for_expression": ("value",)},
    gives_up=r"(\w+::)*(panic|unreachable)_\(|assert_\(\s*false\b",
    asserts=r"(\w+::)*((debug_)?assert\w*|panic|unreachable)_\(",
)

PYTHON = Grammar(
    module="tree_sitter_python",
    functions={"function_definition"},
    fields={},
    members={"attribute": ("object", "attribute")},
    assignments={
        **dict.fromkeys(("assignment", "augmented_assignment", "for_statement", "for_in_clause"), _LEFT_RIGHT),
        **dict.fromkeys(("named_expression", "default_parameter", "typed_default_parameter"), ("name", "value")),
    },
    entries={"keyword_argument": ("name", "value")},
    branches={"if_statement": ("condition",), "match_statement": ("subject",), "try_statement": ()},
    loops={"while_statement": ("condition",), "for_statement": ("right",)},
    gives_up=r"raise\b|(\w+\.)?fail\(|assert\s+(False|0)\s*(,|$)",
)
