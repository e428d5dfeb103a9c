"""What is not a protocol is refused with its place and what to do, and never runs."""

import codecs

import pytest
from support import CASES, solo

from counterpoint import CounterpointError, ProtocolError, check, load, loads

TOP = "lock = Lock()\nstock = Stock(1)\nITEMS = [[1]]\nN = 1"
FIRST_LINE = 7


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("work('a'", "Syntax error"),
        ("wrok('a')", "Did you mean 'work'"),
        ("work('a', use=[lock])", "Did you mean 'uses'"),
        ("send(solo)", "missing a required argument: 'label'"),
        ("work('a', uses=lock)", r"Write uses=\[lock\]"),
        ("work('abc', after=['abd'])", "Did you mean 'abc'"),
        ("work('a', after='a')", "takes a list"),
        ("send('solo', 'a')", "without quotes"),
        ("send(solo, 'crashed')", "Only a crash"),
        ("receive(solo, ['a', 'b'])", r"Unpack it with \*"),
        ("receive(solo, timeout=-1)", "number of seconds"),
        ("acquire(stock)", "`take` and `put`"),
        ("take(lock)", "`acquire` and `release`"),
        ("acquire(lock, lock)", "named twice"),
        ("decide('Which?', [1, 2])", "unpack it"),
        ("decide('Which?', 1, '1')", "tell them apart"),
        ("x = [work('a') for _ in range(2)]", "inside a comprehension"),
        ("x = (n for n in ITEMS)", "list comprehension"),
        ("import os", "import os"),
        ("open('/etc/passwd')", "Unknown name 'open'"),
        ("x = ().__class__", "__class__"),
        ("x = '{0.__class__}'.format(1)", "format"),
        ("x = lambda: 1", "lambda"),
        ("x = 1 / 2", "Use //"),
        ("x = 0.5", "timeout"),
        ("x = sorted([1], key=abs)", "no `key`"),
        ("x = N is 1", "Compare with =="),
        ("print('hello')", "instructions"),
        ("raise ValueError", "assert False"),
        ("try:\n    pass\nfinally:\n    pass", "may_fail"),
        ("global N", "cannot change module-level"),
        ("N += 1", "cannot change module-level"),
        ("inner = ITEMS[0]; inner.append(2)", "cannot change module-level"),
        ("ITEMS[0] = 2", "cannot change module-level"),
        ("other = Lock()", "top level"),
        ("with lock as held: pass", "drop the `as`"),
        ("with acquire_any(lock): pass", "takes the lock itself"),
        ("receive(solo, solo, 'a')", "one list"),
        ("if False: send(solo, 'crashed')", "Only a crash"),
        ("assert 0x" + "f" * 5000, "limit"),
        ("break", "outside a loop"),
        ("solo()", "is an agent"),
        ("while True:\n    for _ in range(3):\n        pass", "without a step"),
        ("x = range(10**12)", "limit"),
        ("x = 'a' * 10**10", "limit"),
        ("x = 9**9**9", "limit"),
        ("x = 1 << 10**10", "limit"),
        ("x = f'{1:10000000000}'", "limit"),
        ("x = ('a' * 10**5).join(['b'] * 10**5)", "limit"),
        ("x = [[[0] * 1000] * 1000] * 1000; x == x", "limit"),
        ("x = " + "-" * 200 + "1", "nested"),
    ],
)
def test_refusal_names_the_line_and_the_way_out(body, message):
    with pytest.raises(ProtocolError, match=message) as caught:
        loads(solo(body, top=TOP), path="team.py")
    assert caught.value.place[:2] == ("team.py", FIRST_LINE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no agent"),
        ("@agent(count=1000)\ndef a(i): pass", "limit of 256"),
        ("@agent(count=2)\ndef a(): pass", "member's index"),
        ("@agent(inbox=0)\ndef a(): pass", "An inbox"),
        ("@agent\ndef a(): pass\n@agent\ndef a(): pass", "defined twice"),
        ("def a(): pass\n@agent\ndef b(): send(a, 'x')", "put @agent above it"),
        ("def f(): g()\ndef g(): f()\n@agent\ndef a(): pass", "recursion"),
        ("def unused(): import os\n@agent\ndef a(): pass", "import os"),
        ("work('x')\n@agent\ndef a(): pass", "Only an agent"),
        ("X = [][0]\n@agent\ndef a(): pass", "IndexError"),
        ("goal('x')\n@agent\ndef a(): work('y')", "no work has that name"),
        ("from counterpoint.lang import recieve", "Did you mean 'receive'"),
        (solo("list(PAIRS)", top="PAIRS = [enumerate('ab')]"), "PAIRS holds an iterator"),
        (solo("work('abort', excludes=['abrot'])\nif False:\n    work(f'{solo}')"), "Did you mean 'abort'"),
        ("def send(to, label): pass\n@agent\ndef a(): pass", "a name of the language"),
        ("@agent(count=2)\ndef agent(i): pass", "a name of the language"),
        ("L = [Lock() for _ in range(2000)]", "resources"),
        ("x = " + "(" * 500 + ")" * 500, "Syntax error"),
        ("x = " + "1+" * 100_000 + "1", "nested"),
        ("def f0(): pass\n" + "".join(f"def f{n + 1}(): {f'f{n}(); ' * 9}\n" for n in range(12)), "limit on length"),
        (solo("x = ()\nfor _ in range(99):\n    x = (x, x)\nwork(f'{x}')"), "limit"),
        (solo("x = 2\nwhile True:\n    x *= x\n    work('a')"), "bits"),
        (solo("log = []\nwhile decide('More?'):\n    log = [log]\nassert log"), "nested"),
        (solo("log = ''\nwhile decide('More?'):\n    log += 'a' * 100\nassert log"), "`log"),
    ],
    ids=lambda value: value[:30],
)
def test_whole_files_that_are_refused(text, message):
    with pytest.raises(ProtocolError, match=message):
        loads(text)


def test_work_in_a_dead_branch_is_named_through_constants_and_helpers():
    top = "goal('ship', 'undo', 'extra')\nEXTRA = 'extra'\ndef do(name): work(name)"
    result = check(loads(solo("do('ship')\nif False:\n    do('undo')\n    work(EXTRA)", top=top)))
    assert set(result.unreached) == {"undo", "extra"}


def test_a_timeout_may_be_a_fraction_however_it_gets_there():
    top = "SHORT, LONG = 0.5, 2.5\ndef wait(seconds): receive(solo, timeout=seconds)"
    nodes = loads(solo("wait(0.25)\nwait(LONG)\nreceive(solo, timeout=0.1 if SHORT else 2)", top=top)).agents[0].nodes
    assert [node.step.timeout for node in nodes[:3]] == [0.25, 2.5, 0.1]


def test_columns_count_characters():
    with pytest.raises(ProtocolError) as caught:
        loads(solo("work('écrire', nope)"))
    assert caught.value.place[1:] == (3, 20)


def test_an_error_that_no_run_reaches_is_no_fault():
    text = "@agent\ndef a(): send(b, 'ok')\n@agent\ndef b(): {'ok': 1}[receive(a, 'ok', 'other').label]"
    assert check(loads(text)).verified


@pytest.mark.parametrize(
    ("constants", "message"),
    [({"WRITER": 3}, "Did you mean 'WRITERS'"), ({"WRITERS": "x"}, "is an int"), ({"doc": 1}, "plain constant")],
)
def test_constants_that_cannot_be_set(constants, message):
    with pytest.raises(ProtocolError, match=message):
        load(CASES / "review_loop.py", constants=constants)


def test_what_derives_from_a_constant_follows_it():
    protocol = load(CASES / "two_phase_commit.py", constants={"STORES": 3})
    assert [resource.name for resource in protocol.resources] == ["rows[0]", "rows[1]", "rows[2]"]
    assert protocol.agents[-1].name == "store[2]"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: text.rstrip().encode(),
    ],
)
def test_files_as_people_save_them(save, tmp_path):
    path = tmp_path / "mon équipe.py"
    path.write_bytes(save((CASES / "lock_order.py").read_text().replace("backend", "後端").replace("api", "clé")))
    violation = check(path).violation
    assert next((event.agent, event.line, event.text) for event in violation.trace.events) == (
        "後端",
        11,
        "acquires clé",
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"\x89PNG\r\n\0\0", "binary"), ("# é\n".encode("latin-1"), "not UTF-8"), (b"#" * 300_000, "limit")],
    ids=["binary", "latin-1", "huge"],
)
def test_files_that_are_not_text(content, message, tmp_path):
    (tmp_path / "file.py").write_bytes(content)
    with pytest.raises(CounterpointError, match=message):
        load(tmp_path / "file.py")
