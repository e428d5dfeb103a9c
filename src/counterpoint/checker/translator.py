"""Translate the kernel's subset of Python to LLVM's assembly language.

Numba does this for far more of Python, but takes longer to import than most searches take to run. Here every value
is a 64-bit int, every variable is a stack slot, and LLVM does the rest.
"""

import ast
import inspect
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any, get_args

from counterpoint.checker.kernel.memory import prefetch

_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.LShift: "shl", ast.RShift: "ashr"}
_OPERATORS = {**_ARITHMETIC, ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"}
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "slt", ast.LtE: "sle", ast.Gt: "sgt", ast.GtE: "sge"}
_ITEMS = {"q": "i64", "I": "i32", "B": "i8"}
_UNCHANGING = ", !invariant.load !0"
_FOOTER = """
declare void @llvm.prefetch.p0(ptr, i32, i32, i32)
declare i64 @llvm.smin.i64(i64, i64)
attributes #0 = { nounwind "no-builtins" }
!0 = !{}
"""


def translate(entry_points: Iterable[Callable[..., Any]]) -> str:
    """Return a module with these functions, under their own names, and all that they call."""
    functions = list(entry_points)
    exported = set(functions)
    texts = []
    for function in functions:  # The list grows as calls are found.
        translation = _Function(function)
        texts.append(translation.define(exported=function in exported))
        functions += [callee for callee in translation.callees if callee not in functions]
    return "\n".join([*texts, _FOOTER])


def symbol(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__name__}"


class _Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.callees: dict[Callable[..., Any], None] = {}
        self._function = function
        self._parameters = {name: kind for name, kind in function.__annotations__.items() if name != "return"}
        self._lines: list[str] = []
        self._numbers = count()
        self._loops: list[tuple[str, str]] = []
        (tree,) = ast.parse(inspect.getsource(function)).body
        assert isinstance(tree, ast.FunctionDef)
        self._tree = tree
        stored = (node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        self._variables = dict.fromkeys([*(name for name, kind in self._parameters.items() if kind is int), *stored])

    def define(self, *, exported: bool) -> str:
        for name in self._variables:
            self._emit(f"%{name}.slot = alloca i64")
            self._emit(f"store i64 {f'%{name}' if name in self._parameters else 0}, ptr %{name}.slot")
        self._block(self._tree.body)
        self._emit("ret i64 0")
        parameters = ", ".join(f"{'i64' if kind is int else 'ptr'} %{name}" for name, kind in self._parameters.items())
        linkage, inlining = ("", "") if exported else ("internal ", " alwaysinline")
        head = f"define {linkage}i64 @{symbol(self._function)}({parameters}){inlining} #0 {{"
        return "\n".join([head, *self._lines, "}"])

    def _emit(self, line: str) -> None:
        self._lines.append(line)

    def _value(self, instruction: str) -> str:
        name = f"%v.{next(self._numbers)}"
        self._emit(f"{name} = {instruction}")
        return name

    def _labels(self, how_many: int) -> list[str]:
        return [f"b.{next(self._numbers)}" for _ in range(how_many)]

    def _go(self, target: str, then_start: str | None = None) -> None:
        self._emit(f"br label %{target}")
        self._emit(f"{then_start or self._labels(1)[0]}:")

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(ast.Constant(str())):
                pass
            case ast.Expr(value):
                self._expression(value)
            case ast.Assign([target], value):
                self._store(target, self._expression(value))
            case ast.AugAssign(target, op, value):
                self._store(target, self._expression(ast.BinOp(target, op, value)))
            case ast.Return(value):
                self._emit(f"ret i64 {self._expression(value) if value else 0}")
                self._emit(f"{self._labels(1)[0]}:")
            case ast.If(test, body, otherwise):
                no, end = self._labels(2)
                self._require(test, no)
                self._block(body)
                self._go(end, no)
                self._block(otherwise)
                self._go(end, end)
            case ast.While(test, body, []):
                start, end = self._labels(2)
                self._go(start, start)
                self._require(test, end)
                self._loop(body, start, end)
                self._go(start, end)
            case ast.For(target, ast.Call(ast.Name("range"), bounds), body, []):
                self._count(target, [self._expression(bound) for bound in bounds], body)
            case ast.Continue() | ast.Break():
                self._go(self._loops[-1][isinstance(node, ast.Break)])
            case _:
                raise AssertionError(f"Not in the kernel's subset: {ast.unparse(node)}")

    def _loop(self, body: list[ast.stmt], again: str, end: str) -> None:
        self._loops.append((again, end))
        self._block(body)
        self._loops.pop()

    def _count(self, target: ast.expr, bounds: list[str], body: list[ast.stmt]) -> None:
        first, stop, stride = (["0"] if len(bounds) == 1 else []) + bounds + ([] if len(bounds) == 3 else ["1"])
        assert int(stride) > 0, "A range must count upwards, by a constant."
        entry, start, inside, again, end = self._labels(5)
        self._go(entry, entry)
        self._go(start, start)
        counter = self._value(f"phi i64 [{first}, %{entry}], [%{again}.next, %{again}]")
        self._emit(f"br i1 {self._value(f'icmp slt i64 {counter}, {stop}')}, label %{inside}, label %{end}\n{inside}:")
        self._store(target, counter)
        self._loop(body, again, end)
        self._go(again, again)
        self._emit(f"%{again}.next = add nsw i64 {counter}, {stride}")
        self._go(start, end)

    def _require(self, test: ast.expr, otherwise: str) -> None:
        """Go on if `test` holds, and else jump."""
        holds = self._value(f"icmp ne i64 {self._expression(test)}, 0")
        (yes,) = self._labels(1)
        self._emit(f"br i1 {holds}, label %{yes}, label %{otherwise}\n{yes}:")

    def _choose(self, condition: str, yes: Callable[[], str], no: Callable[[], str]) -> str:
        *starts, end = self._labels(3)
        self._emit(f"br i1 {self._value(f'icmp ne i64 {condition}, 0')}, label %{starts[0]}, label %{starts[1]}")
        sources = []
        for start, branch in zip(starts, (yes, no), strict=True):
            self._emit(f"{start}:")
            sources.append(f"[{branch()}, %{start}.end]")
            self._go(f"{start}.end", f"{start}.end")
            self._emit(f"br label %{end}")
        self._emit(f"{end}:")
        return self._value(f"phi i64 {', '.join(sources)}")

    def _expression(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(int(number)):
                return str(int(number))
            case ast.Name(name) if name in self._variables:
                return self._value(f"load i64, ptr %{name}.slot")
            case ast.Attribute(ast.Name(owner)) if owner in self._parameters:
                return self._field(node, "i64")
            case ast.Name() | ast.Attribute():
                return str(int(self._global(node)))
            case ast.Subscript(array, index):
                address, item, constant = self._address(array, index)
                value = self._value(f"load {item}, ptr {address}{_UNCHANGING if constant else ''}")
                return value if item == "i64" else self._value(f"zext {item} {value} to i64")
            case ast.BinOp(left, op, right):
                return self._value(f"{_OPERATORS[type(op)]} i64 {self._expression(left)}, {self._expression(right)}")
            case ast.UnaryOp(ast.Not(), operand):
                return self._expression(ast.Compare(operand, [ast.Eq()], [ast.Constant(0)]))
            case ast.UnaryOp(ast.USub() | ast.Invert() as sign, operand):
                return self._value(f"sub i64 {-isinstance(sign, ast.Invert)}, {self._expression(operand)}")
            case ast.Compare(left, [relation], [right]):
                operands = f"{self._expression(left)}, {self._expression(right)}"
                return self._value(
                    f"zext i1 {self._value(f'icmp {_COMPARISONS[type(relation)]} i64 {operands}')} to i64"
                )
            case ast.BoolOp(connective, [head, *tail]):
                first, rest = self._expression(head), ast.BoolOp(connective, tail) if tail[1:] else tail[0]
                branches = [lambda: self._expression(rest), lambda: first]
                return self._choose(first, *(branches if isinstance(connective, ast.And) else branches[::-1]))
            case ast.IfExp(test, yes, no):
                return self._choose(self._expression(test), lambda: self._expression(yes), lambda: self._expression(no))
            case ast.Call(callee, arguments, []):
                return self._call(self._global(callee), arguments)
        raise AssertionError(f"Not in the kernel's subset: {ast.unparse(node)}")

    def _call(self, callee: Any, arguments: list[ast.expr]) -> str:
        if callee is prefetch:
            self._emit(f"call void @llvm.prefetch.p0(ptr {self._address(*arguments)[0]}, i32 1, i32 3, i32 1)")
            return "0"
        values = [
            f"ptr %{each.id}"
            if isinstance(each, ast.Name) and self._parameters.get(each.id, int) is not int
            else f"i64 {self._expression(each)}"
            for each in arguments
        ]
        if callee is not min:
            self.callees[callee] = None
        return self._value(f"call i64 @{'llvm.smin.i64' if callee is min else symbol(callee)}({', '.join(values)})")

    def _global(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            return getattr(self._global(node.value), node.attr)
        assert isinstance(node, ast.Name)
        return min if node.id == "min" else self._function.__globals__[node.id]

    def _fields(self, node: ast.Attribute) -> dict[str, Any]:
        assert isinstance(node.value, ast.Name)
        return inspect.get_annotations(self._parameters[node.value.id])

    def _field(self, node: ast.Attribute, kind: str) -> str:
        position = list(self._fields(node)).index(node.attr)
        address = self._value(f"getelementptr inbounds i64, ptr %{ast.unparse(node.value)}, i64 {position}")
        return self._value(f"load {kind}, ptr {address}{_UNCHANGING}")

    def _address(self, array: ast.expr, index: ast.expr) -> tuple[str, str, bool]:
        assert isinstance(array, ast.Attribute)
        _, code, *constant = get_args(self._fields(array)[array.attr])
        base, offset = self._field(array, "ptr"), self._expression(index)
        return self._value(f"getelementptr {_ITEMS[code]}, ptr {base}, i64 {offset}"), _ITEMS[code], bool(constant)

    def _store(self, target: ast.expr, value: str) -> None:
        if isinstance(target, ast.Name):
            self._emit(f"store i64 {value}, ptr %{target.id}.slot")
            return
        assert isinstance(target, ast.Subscript)
        address, item, constant = self._address(target.value, target.slice)
        assert not constant, "The kernel cannot write to a Table."
        narrowed = value if item == "i64" else self._value(f"trunc i64 {value} to {item}")
        self._emit(f"store {item} {narrowed}, ptr {address}")
