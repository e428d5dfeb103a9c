"""The check behind a failure: the statement that failed, or the branch that led to it."""

import re

from tree_sitter import Node

from counterpoint.hunter.native.flow import Flow
from counterpoint.hunter.native.syntax import Grammar, Names, ancestors, choosers, line_of, lines_of, text_of, walk

_HOLDERS = ("block", "statement_list", "module", "match_arm", "closure_expression")
_COMPARED = {"assert_": 1, "debug_assert_": 1, "assert_eq_": 2, "assert_ne_": 2}


class Source:
    """A test's text. A runner names a line, not a statement, so each question is put to all that are on the line."""

    def __init__(self, grammar: Grammar, text: str) -> None:
        self._grammar, self._root = grammar, grammar.parse_expanded(text)
        self.asserts_by_panic = bool(grammar.asserts)

    def asserts(self, line: int) -> bool:
        return any(re.match(self._grammar.asserts, text_of(node)) for node in self._statements(line))

    def lines(self, line: int, *, guarded: bool) -> range:
        """A run that executes one of these has reached what is at `line`, or with `guarded` the check behind it."""
        statements = self._statements(line)
        if not statements:
            return range(line, line + 1)
        return self._head(self._guard(statements[-1]) if guarded else statements[-1])

    def ends_with(self, stack: list[int]) -> bool:
        """Whether the test has nothing left to do after the check at these lines, the innermost first."""
        checks = [self._guard(node) for line in stack for node in self._statements(line)]
        return bool(checks) and all(map(self._is_last, checks))

    def steered(self, line: int, target: Names) -> bool:
        """Whether the switch decides the check, by a way that does not go through the target."""
        flow = Flow(self._grammar, self._root, target)
        for statement in self._statements(line):
            guard = self._guard(statement)
            around = [*ancestors(statement), *(walk(guard) if guard.type == "try_statement" else ())]
            if any(flow.chooses(node) for node in around if node.type in self._grammar.branches):
                return True
            if guard == statement and any(map(flow.steers, self._compared(statement))):
                return True
        return False

    def _guard(self, statement: Node) -> Node:
        if not re.match(self._grammar.gives_up, text_of(statement)):
            return statement
        guard = next((node for node in ancestors(statement) if node.type in self._grammar.branches), statement)
        while guard.parent and guard.parent.type in ("else_clause", "if_statement", "if_expression"):
            guard = guard.parent
        return guard

    def _compared(self, statement: Node) -> list[Node]:
        """What an assertion looks at. Its message may mention the switch."""
        if statement.type == "assert_statement":
            return statement.named_children[:1]
        call = statement.named_children[0] if statement.type == "expression_statement" else statement
        if arguments := call.child_by_field_name("arguments"):
            return arguments.named_children[: _COMPARED.get(text_of(call.child_by_field_name("function")))]
        return [statement]

    def _statements(self, line: int) -> list[Node]:
        """The innermost statements that take in this line."""
        found = [
            node
            for node in walk(self._root)
            if node.parent and node.parent.type in _HOLDERS and line in lines_of(node)
            if node.type not in _HOLDERS and not node.type.endswith(("comment", "pattern", "parameters"))
        ]
        # A closure among an assertion's arguments does not make the assertion any less the statement on that line.
        whole = [node for node in found if self._grammar.asserts and re.match(self._grammar.asserts, text_of(node))]
        outer = {each.id for node in found for each in ancestors(node)}
        return whole or [node for node in found if node.id not in outer]

    def _head(self, statement: Node) -> range:
        if statement.type in self._grammar.branches or statement.type in self._grammar.loops:
            first = choosers(self._grammar, statement)[:1] if statement.type != "select_statement" else []
            return range(line_of(statement), lines_of(first[0]).stop if first else line_of(statement) + 1)
        return lines_of(statement)

    def _is_last(self, statement: Node) -> bool:
        node = statement
        for outer in ancestors(statement):
            if outer.type in self._grammar.functions:
                return True
            later = [each for each in outer.named_children if each.start_byte >= node.end_byte]
            if outer.type in (*self._grammar.loops, "loop_expression", "func_literal", "closure_expression"):
                return False
            if any(not each.type.endswith("comment") for each in later):
                return False
            node = outer
        return False
