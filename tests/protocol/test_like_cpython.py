"""Private code evaluates as CPython does, also when it is paused at a step in the middle of an expression.

The same random text runs under `exec` and through the compiler. Its steps write down the values that they are given.
"""

import random
import warnings

import pytest
from support import seeds, solo

from counterpoint import ProtocolError, loads
from counterpoint.protocol.steps import Chose, Decide, Failure, Plain

HELPERS = """
LIMIT = 3
PAIR = (1, 2)
TABLE = {"a": 1, "b": [2, 3]}
def seen(value):
    work(f"saw {value!r}")
    return value
def mix(first, second=LIMIT, *rest, scale=2):
    for item in rest:
        if item > second:
            return item
    else:
        first += 1
    return first * scale + second
def grow(items, value):
    items.append(value)
    return len(items)
"""

# A {kind} is filled with an expression of that kind. Sets hold only ints from 0 to 7, which CPython keeps in order.
GRAMMAR = {
    "int": [
        "n", "m", "0", "1", "2", "-3", "7", "LIMIT", "({int} + {int})", "({int} - {int})", "({int} * {int} % 50)",
        "({int} // {int})", "({int} % 5)", "({int} & {int})", "({int} | 2)", "({int} ^ 5)", "({int} >> 1)", "(~{int})",
        "({int} % 4 << 2)", "(({int} % 4) ** 2)", "len({list})", "{list}[{int} % 2]", "sum({list})", "abs({int})",
        "max({list}, default=0)", "min({int}, {int})", "(n := {int})", "({int} if {bool} else {int})", "xs.pop()",
        "({int} or {int})", "({int} and {int})", "d.get({str}, {int})", "d.setdefault({str}, {int})", "d[{str}]",
        "mix({int})", "mix({int}, {int}, *{list})", "mix({int}, scale={int})", "grow(ys, {int})", "{list}.count({int})",
        "sum(k * 2 for k in {pure_list})", "seen({int})", "decide('Which?', 0, 1, 2)", "TABLE['b'][1]", "{bool}",
    ],
    "bool": [
        "True", "False", "({int} < {int})", "({int} <= {int} < {int})", "({int} == {int} != {int})", "(not {int})",
        "({int} in {list})", "({str} not in d)", "(xs is ys)", "(d.get('a') is None)", "({list} < {list})",
        "any(6 // k == 2 for k in {pure_list})", "all(k for k in {pure_list})", "({set} <= {set})", "decide('Go?')",
        "{str}.startswith('a')", "any({list})", "(d.keys() == {{'a'}})",
    ],
    "list": [
        "xs", "ys", "[]", "[{int}, {int}]", "[*{list}, {int}]", "({list} + {list})[:6]", "{list}[{int}:]", "{list}[::-1]",
        "sorted({list}, reverse={bool})", "list(range({int} % 4))", "list(reversed({list}))", "list({set})", "xs.copy()",
        "[k + n for k in {pure_list} if k % 2]", "[n * k for n in range(2) for k in {pure_list}][:5]", "seen({list})",
        "[(m := k) for k in {pure_list}]", "list(d.values())", "([{int}] * 2)", "[a - b for a, b in zip(xs, ys)]",
    ],
    "pure_list": ["xs", "ys", "[1, 3, 0]", "range(3)", "xs[1:]", "d.values()"],
    "set": ["s", "set()", "{{{int} % 8, {int} % 8}}", "({set} | {set})", "({set} - {set})", "{{k % 8 for k in {pure_list}}}"],
    "str": ["'a'", "'b'", "t", "f'{{n:03d}}{{t!r}}'[:9]", "({str} + 'c')[:5]", "'-'.join([{str}, {str}])[:7]", "{str}.upper()"],
    "any": ["{int}", "{list}", "({int}, {str})", "sorted({set})", "d", "d.items()", "{{**d, {str}: {int}}}", "None",
            "dict(zip('ab', {list}), z={int})", "{{k: k > n for k in {pure_list}}}", "tuple(enumerate({list}, 1))"],
    "simple": [
        "n = {int}", "m += {int}", "n, m = m, {int}", "n, *xs = {list}", "xs = ys = {list}", "ys = xs", "xs = {list}",
        "xs += {list}[:2]", "xs[{int} % 2] = {int}", "ys[0] += {int}", "xs[:1] = {list}[:2]", "xs.append({int})",
        "ys.insert(0, {int})", "xs.remove({int})", "xs.sort()", "ys.reverse()", "s.add({int} % 8)", "s.discard({int})",
        "s |= {set}", "d[{str}] = {int}", "d.pop({str}, None)", "d.update(b={int})", "t = {str}", "seen({any})",
        "seen({any})", "assert {int} != 1", "(n, m), t = ({int}, {int}), {str}", "seen(next_one)", "next_one = {int}",
    ],
    "header": [
        "if {bool}:", "for n in {list}:", "for m, n in enumerate({list}):", "for t in d:", "for t, m in d.items():",
        "for n, m in zip({list}, {list}):", "for m in reversed({list}):", "for m in s:", "while (fuel := fuel - 1) > 0:",
    ],
}  # fmt: skip


class Filler:
    def __init__(self, rng, depth):
        self.rng, self.depth = rng, depth

    def __getitem__(self, kind):
        forms = GRAMMAR[kind] if self.depth else [form for form in GRAMMAR[kind] if "{" not in form]
        return self.rng.choice(forms).format_map(Filler(self.rng, max(self.depth - 1, 0)))


def block(rng, depth, in_loop=False):
    lines = []
    for _ in range(rng.randint(1, 4)):
        roll, inner = rng.random(), lambda loops: [f"    {line}" for line in block(rng, depth - 1, loops)]
        if roll < 0.3 and depth:
            header = Filler(rng, 2)["header"]
            is_loop = not header.startswith("if")
            fuel = ["    if (fuel := fuel - 1) < 0:", "        break"] * is_loop
            body = [
                line.replace(" s.", " set(s).") if header == "for m in s:" else line
                for line in inner(in_loop or is_loop)
            ]
            lines += [header, *fuel, *body, *(["else:", *inner(in_loop)] if rng.random() < 0.4 else [])]
        elif roll < 0.36 and depth:
            lines.append(f"match {Filler(rng, 2)['int']}:")
            for pattern in ("0 | -3", "True", "1 | 'a'", "_"):
                lines += [f"    case {pattern}:", *(f"    {line}" for line in inner(in_loop))]
        elif roll < 0.42 and in_loop:
            lines += [f"if {Filler(rng, 1)['bool']}:", f"    {rng.choice(['break', 'continue', 'return'])}"]
        else:
            lines.append(Filler(rng, 3)["simple"])
    return lines


def random_code(seed):
    start = ["n, m, t, fuel = 2, 5, 'a', 6", "xs, ys, s, d = [3, 1, 2], [4, 0], {1, 2}, {'a': 1, 'b': 2}"]
    lines = [*start, "if n > m:", "    next_one = 0", *block(random.Random(seed), 2), "seen((n, m, t, xs, ys, d))"]
    return solo("\n".join(lines), top=HELPERS)


def under_cpython(text, rng):
    log = []

    def decide(question, *options):
        log.append(question)
        return rng.choice(options or (True, False))

    names = {"agent": lambda function: function, "work": lambda name: log.append(name) or True, "decide": decide}
    with warnings.catch_warnings(action="ignore"):
        exec(text, names)
    try:
        names["solo"]()
    except Exception as error:
        log.append(type(error).__name__)
    return log


def under_counterpoint(text, rng):
    log, nodes = [], loads(text, private_states_max=500).agents[0].nodes
    node = nodes[0]
    while node.edges:
        is_decision = isinstance(node.step, Decide)
        log.append(node.step.question if is_decision else node.step.name)
        node = nodes[node.edges[Chose(rng.choice(node.step.options)) if is_decision else Plain.DONE]]
    return [*log, node.step.message.split(":")[0]] if isinstance(node.step, Failure) else log


def test_random_code_takes_the_same_steps_with_the_same_values():
    compared = 0
    for seed in seeds(700):
        text = random_code(seed)
        try:
            ours = under_counterpoint(text, random.Random(seed))
        except ProtocolError as error:
            assert "limit" in error.message or "undefined" in error.message, text
            continue
        assert ours == under_cpython(text, random.Random(seed)), text
        compared += 1
    assert compared > 0.9 * len(seeds(700))


@pytest.mark.parametrize(
    "body",
    [
        "a = b = []\nseen(0)\na.append(1)\nseen(b)",
        "a = [[0]] * 2\nseen(0)\na[0].append(1)\nseen(a)",
        "a = ([],)\nb = a[0]\nseen(0)\nb += [1]\nseen(a)",
        "v = 1 if decide('Go?') else True\nseen(0)\nseen(v)",
        "d = {'a': 1, 'b': 2} if decide('Go?') else {'b': 2, 'a': 1}\nseen(0)\nseen(list(d))",
        "d = {'a': 1}\nkeys = d.keys()\nseen(0)\nd['b'] = 2\nseen(keys)",
        "pairs = zip([1, 2, 3], 'abc')\nfor p in pairs:\n    seen(p)\n    break\nseen(list(pairs))\nseen(list(pairs))",
        "a = [1, 2, 3]\nfor item in a:\n    a.remove(seen(item))",
        "d = {1: 1}\nfor key in d:\n    d[seen(key) + 1] = 0",
        "for _ in range(2):\n    seen([k for k in range(2)])\nk = 5\nseen([k for k in [k + 1]])\nseen(k)",
        "d = {}\nd[seen('key')] = seen('value')\nseen({seen(1): seen(2)})",
        "a = []\na.extend(k for k in [1, 1] if k not in a)\nseen(a)",
        "a = set()\na.update(k for k in [1, 2, 3] if len(a) < 2)\nseen(a)",
        "a, b = (k + 1 for k in range(2))\nseen((a, b, 1 in TABLE.items(), ['a', 1] in TABLE.items()))",
        "a = PAIR\na += (3,)\nseen((a, PAIR))",
        "seen(any(1 // k for k in [1, 0]))",
    ],
)
def test_corners(body):
    for seed in range(4):
        text = solo(body, top=HELPERS)
        assert under_counterpoint(text, random.Random(seed)) == under_cpython(text, random.Random(seed))


def test_sets_iterate_in_sorted_order_whatever_they_hold():
    text = solo("s = {'b', 'a', 100, 9, (2, 1), (1, 5)}\nseen(s)\nseen(s.pop())\nseen([*s | {8}][:2])", top=HELPERS)
    assert under_counterpoint(text, None) == ["saw {9, 100, 'a', 'b', (1, 5), (2, 1)}", "saw 9", "saw [8, 100]"]
