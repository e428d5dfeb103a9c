"""Where the switch's value goes within a test, other than through the target.

A test proves something only if the switch reaches its check by way of the target. This follows the other ways:
variables, fields, containers, helpers, and assignments that happen in one run only. It goes by names and ignores order.
It is a net for tests that fool their author, not a proof: a file or a clock carries a value past it.
"""

import re
from collections import Counter
from collections.abc import Sized

from tree_sitter import Node

from counterpoint.hunter.native.outcomes import SWITCH
from counterpoint.hunter.native.syntax import Grammar, Names, ancestors, choosers, declared, part, text_of, walk

_CALLS = ("call", "call_expression")
_EXITS = ("return", "continue", "break")
# Any look at the environment counts, since the switch's name can be put together from pieces.
_ENVIRONMENT = re.compile(r"(\w+\.)?(Getenv|LookupEnv|Environ|ExpandEnv|environb?|getenvb?)|(std::)?env::vars?(_os)?")
_MUTATORS = re.compile(
    r"(?i)append|add|clear|close|delete|discard|extend|fetch_\w+|insert|pop|push(_\w+)?|put|remove|"
    r"replace|reverse|send|set|setdefault|store|swap|truncate|update"
)

Key = tuple[int, str]
"""A name, and the start of the outermost function that it is local to, or -1."""


class Flow:
    def __init__(self, grammar: Grammar, root: Node, target: Names) -> None:
        self._grammar, self._target, self._own = grammar, target, declared(grammar, root)
        nodes = list(walk(root))
        self._functions = [node for node in nodes if node.type in grammar.functions]
        stores = [(node, *store) for node in nodes for store in self._stores(node)]
        self._globals = {text_of(place) for node, place, _ in stores if self._scope(node) < 0}
        self._writes = Counter(self._key(place) for _, place, _ in stores)
        self._steered: set[Key] = set()
        self._observed: set[Key] = set()
        self._called_in_one_run: set[str] = set()
        self._parameter_keys = {self._key(each) for node in self._functions for each in self._parameters(node)}
        self._spoiled: set[Key] = set()
        """Parameters through which a helper changes what its caller has given it."""
        sets: list[Sized] = [self._steered, self._observed, self._called_in_one_run, self._spoiled]
        size = -1
        while size != (size := sum(map(len, sets))):
            for node, place, value in stores:
                self._store(node, place, value)
            for node in nodes:
                self._follow(node)

    def steers(self, node: Node | None) -> bool:
        """Whether the switch has a hand in this value that does not go through the target."""
        if node is None or node.type.endswith("comment"):
            return False
        if node.type == "identifier" or node.type in self._grammar.members:
            if _ENVIRONMENT.fullmatch(text_of(node)) or self._key(node) in self._steered:
                return True
            if node.type == "identifier":
                return False
            owner, name = self._member(node)
            return name not in self._target.fields and name not in self._own.fields and self.steers(owner)
        if node.type in _CALLS:
            if (name := self._callee(node)) in self._own.functions:
                return (-1, name) in self._steered
            if name in self._target.functions and not self._reads_environment(node):
                return False
        if node.type == "keyword_argument":
            return self.steers(node.child_by_field_name("value"))
        if not node.named_children:
            captured = re.findall(r"\{(\w+)[:}]", text_of(node))  # As in Rust's `format!("{fault}")`.
            keys = [(scope, name) for name in captured for scope in (-1, self._scope(node))]
            return SWITCH in text_of(node) or not self._steered.isdisjoint(keys)
        return any(self.steers(child) for child in node.named_children)

    def chooses(self, branch: Node) -> bool:
        return any(self.steers(chooser) for chooser in choosers(self._grammar, branch))

    def _reads_environment(self, call: Node) -> bool:
        """The target may well have a `get` of its own, and `os.environ.get` is not that."""
        callee = call.child_by_field_name("function")
        return callee is not None and any(_ENVIRONMENT.fullmatch(text_of(node)) for node in walk(callee))

    def _member(self, node: Node) -> tuple[Node | None, str]:
        owner, name = self._grammar.members[node.type]
        return node.child_by_field_name(owner), part(node, name)

    def _callee(self, call: Node) -> str:
        callee = call.child_by_field_name("function")
        if callee and callee.type == "generic_function":
            callee = callee.child_by_field_name("function")
        return self._member(callee)[1] if callee and callee.type in self._grammar.members else text_of(callee)

    def _function(self, node: Node) -> Node | None:
        return next((each for each in ancestors(node) if each.type in self._grammar.functions), None)

    def _scope(self, node: Node) -> int:
        return min((each.start_byte for each in ancestors(node) if each.type in self._grammar.functions), default=-1)

    def _key(self, place: Node) -> Key:
        name = text_of(place)
        if place.type in self._grammar.members and (field := self._member(place)[1]) in self._own.fields:
            return (-1, f".{field}")
        return (-1 if name in self._globals or name in self._own.functions else self._scope(place), name)

    def _places(self, node: Node | None) -> list[Node]:
        """The variables and fields that an assignment to `node` changes."""
        if node is None:
            return []
        if node.type == "identifier" or node.type in self._grammar.members:
            return [node]
        if node.type in ("subscript", "index_expression"):
            return self._places(node.named_children[0])
        if node.type in _CALLS:  # As in `*cell.borrow_mut() = ...`.
            callee = node.child_by_field_name("function")
            return self._places(self._member(callee)[0]) if callee and callee.type in self._grammar.members else []
        kind = node.child_by_field_name("type")  # In the pattern `Some(x)`, only `x` is a variable.
        return [place for child in node.named_children if child != kind for place in self._places(child)]

    def _stores(self, node: Node) -> list[tuple[Node, Node | None]]:
        if fields := self._grammar.assignments.get(node.type):
            left, value = node.child_by_field_name(fields[0]), node.child_by_field_name(fields[1])
            if left and value and left.type.endswith("_list") and len(left.children) == len(value.children):
                pairs = zip(left.children, value.children, strict=True)
                return [(place, right) for each, right in pairs for place in self._places(each)]
            return [(place, value) for each in node.children_by_field_name(fields[0]) for place in self._places(each)]
        if node.type in ("inc_statement", "dec_statement", "delete_statement"):
            return [(place, None) for place in self._places(node)]
        if node.type in _CALLS and _MUTATORS.fullmatch(name := self._callee(node)):
            arguments = node.child_by_field_name("arguments")
            if name in ("close", "delete", "clear") and arguments and arguments.named_children:
                return [(place, None) for place in self._places(arguments.named_children[0])]
            if name not in self._target.functions:
                return [(place, arguments) for place in self._places(node)]
        return []

    def _store(self, node: Node, place: Node, value: Node | None) -> None:
        key = self._key(place)
        inside = node.type in _CALLS or place.parent not in (node, node.named_children[0])
        inside |= place.parent is not None and place.parent.type in (
            "subscript",
            "index_expression",
            "unary_expression",
        )
        lent = inside and key in self._parameter_keys
        if not self.steers(value):
            if not self._in_one_run(node, through_calls=key[0] < 0 or lent):
                return
            # Collecting what the target says is fine. Replacing a value in one run only is not, whatever replaces it.
            collects = inside or (value is not None and any(text_of(each) == text_of(place) for each in walk(value)))
            if self._observes(value) and (collects or self._writes[key] == 1):
                self._observed.add(key)
                return
        self._steered.add(key)
        if lent:
            self._spoiled.add(key)

    def _observes(self, node: Node | None, *, computed: bool = False) -> bool:
        """Whether this is something that the target said. With `computed`, it may have been worked on."""
        if node is None or (not computed and node.type in ("binary_expression", "binary_operator")):
            return False
        if node.type in _CALLS and self._callee(node) in self._target.functions:
            return True
        if node.type in self._grammar.members and self._member(node)[1] in self._target.fields:
            return True
        if node.type == "identifier":
            return self._key(node) in self._observed
        return any(self._observes(child, computed=computed) for child in node.named_children)

    def _in_one_run(self, node: Node, *, through_calls: bool) -> bool:
        """Whether the switch, rather than the target, has the last word on whether this is reached."""
        inner = node
        for outer in ancestors(node):
            if outer.type in self._grammar.functions:
                return through_calls and part(outer, "name") in self._called_in_one_run
            if any(self._leaves(each) for each in outer.named_children if each.end_byte <= inner.start_byte):
                return True
            if inner not in (deciding := choosers(self._grammar, outer)):
                if self.chooses(outer):
                    return True
                if any(self._observes(chooser, computed=True) for chooser in deciding):
                    return False
            inner = outer
        return False

    def _leaves(self, statement: Node) -> bool:
        branch = statement.named_children[0] if statement.type == "expression_statement" else statement
        if branch.type not in self._grammar.branches or not self.chooses(branch):
            return False
        return any(node.type.startswith(_EXITS) for node in walk(branch))

    def _follow(self, node: Node) -> None:
        if node.type in _CALLS and (name := self._callee(node)) in self._own.functions:
            self._call(node, name)
        elif fields := self._grammar.entries.get(node.type):
            name, value = (part(node, fields[0]), node.child_by_field_name(fields[1])) if fields[0] else ("", node)
            if (name := name or text_of(node)) in self._own.fields and self.steers(value):
                self._steered.add((-1, f".{name}"))
        elif node.type.startswith(("return_", "yield")) and (function := self._function(node)):
            decided = node.named_children and self._in_one_run(node, through_calls=False) and not self._observes(node)
            if decided or self.steers(node):
                self._steered.add((-1, part(function, "name")))
        elif node.type == "decorator" and node.parent and self.steers(node):  # As in `parametrize("on", [FAULT])`.
            functions = [each for each in walk(node.parent) if each.type in self._grammar.functions]
            self._steered.update(self._key(each) for function in functions for each in self._parameters(function))
        elif node.type == "function_item" and (body := node.child_by_field_name("body")):
            last = [child for child in body.named_children if not child.type.endswith("comment")][-1:]
            if last and not text_of(last[0]).endswith(";") and self.steers(last[0]):
                self._steered.add((-1, part(node, "name")))

    def _call(self, call: Node, name: str) -> None:
        if self._in_one_run(call, through_calls=True):
            self._called_in_one_run.add(name)
        listed = call.child_by_field_name("arguments")
        arguments = [each for each in (listed.named_children if listed else []) if not each.type.endswith("comment")]
        for function in self._functions:
            constructs = part(function, "name") == "__init__" and any(
                part(each, "name") == name for each in ancestors(function)
            )
            if constructs or part(function, "name") == name:
                parameters = self._parameters(function)
                for index, argument in enumerate(arguments if parameters else ()):
                    named = [each for each in parameters if text_of(each) == part(argument, "name")]
                    key = self._key((named or parameters[index:] or parameters[-1:])[0])
                    if self.steers(argument):
                        self._steered.add(key)
                    if key in self._spoiled:
                        self._steered.update(map(self._key, self._places(argument)))

    def _parameters(self, function: Node) -> list[Node]:
        listed, found = function.child_by_field_name("parameters"), []
        for each in listed.named_children if listed else []:
            first = [node for node in walk(each) if node.type == "identifier"][:1]
            found += each.children_by_field_name("name") or first
        return [each for each in found if text_of(each) not in ("self", "cls")]
