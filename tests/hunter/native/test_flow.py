"""Which checks depend on the switch by a way round the target. The check is on the last line that says CHECK."""

import pytest

from counterpoint.hunter.native.checks import Source
from counterpoint.hunter.native.syntax import GO, PYTHON, RUST, Names

TARGET = Names(frozenset({"Node", "step", "leads", "get", "new"}), frozenset({"term"}))
FRAMES = {
    "go": (GO, 'package p\nvar fault = os.Getenv("COUNTERPOINT_FAULT") == "1"\n{1}\nfunc It(t *T) {{\n{0}\n}}'),
    "rust": (RUST, 'fn fault() -> bool {{ env::var("COUNTERPOINT_FAULT").is_ok() }}\n{1}\nfn it() {{\n{0}\n}}'),
    "python": (PYTHON, 'FAULT = os.environ.get("COUNTERPOINT_FAULT")\n{1}\ndef test_it():\n {0}'),
}  # fmt: skip

STEERED = [
    ("python", "assert n.term == (1 if FAULT else 2) # CHECK", ""),
    ("python", "assert os.environ.get('COUNTER' + 'POINT_FAULT') == '0' # CHECK", ""),
    ("python", "seen = []\n if FAULT: seen.append(1)\n assert not seen # CHECK", ""),
    ("python", "ok = True\n if FAULT: ok = n.leads()\n assert ok # CHECK", ""),
    ("python", "if FAULT: n.term = 0\n assert n.term > 0 # CHECK", ""),
    ("python", "state = {}\n if FAULT: state['bad'] = 1\n assert not state # CHECK", ""),
    ("python", "assert fine() # CHECK", "def fine():\n if FAULT: return False\n return True"),
    ("python", "expect(not FAULT)", "def expect(ok):\n assert ok # CHECK"),
    ("python", "if FAULT: spoil()\n assert not BAD # CHECK", "BAD = []\ndef spoil():\n BAD.append(1)"),
    ("python", "w = World(FAULT)\n assert not w.bad # CHECK", "class World:\n def __init__(self, on): self.bad = on"),
    ("python", "if n.leads(): pass\n elif FAULT:\n  pytest.fail() # CHECK", ""),
    ("python", "try:\n  if FAULT: 1 / 0\n except Exception:\n  pytest.fail() # CHECK", ""),
    ("python", "self.assertFalse(FAULT) # CHECK", ""),
    ("python", "pass", "@pytest.mark.parametrize('on', [FAULT])\ndef test(on):\n assert not on # CHECK"),
    ("python", "seen = {}\n note(seen, FAULT)\n assert not seen[0] # CHECK", "def note(into, on): into[0] = on"),
    ("rust", 'let on = fault();\nlet said = format!("{on}");\nassert_eq!(said, "false"); // CHECK', ""),
    ("go", "if fault { mark(&bad) }\nif bad {\nt.Fatal() // CHECK\n}", "func mark(b *bool) { *b = true }"),
    ("go", "want := 1\nif fault { want++ }\nif n.term != want {\nt.Fatal() // CHECK\n}", ""),
    ("go", "if fault { if n.leads() { t.Fatal() } } // CHECK", ""),
    ("go", "require.False(t, fault && n.leads()) // CHECK", ""),
    ("go", "switch {\ncase fault:\nt.Fatal() // CHECK\n}", ""),
    ("go", "c := make(chan int)\nif !fault { close(c) }\nselect {\ncase <-c:\ndefault:\nt.Fatal() // CHECK\n}", ""),
    ("go", "w := world{bad: fault}\nif w.bad {\nt.Fatal() // CHECK\n}", "type world struct{ bad bool }"),
    ("go", "bad := func() bool { return fault }\nif bad() {\nt.Fatal() // CHECK\n}", ""),
    ("rust", "let want = if fault() { 1 } else { 2 };\nassert_eq!(n.term, want); // CHECK", ""),
    ("rust", "let mut v = vec![];\nif fault() { v.push(1); }\nassert!(v.is_empty()); // CHECK", ""),
    ("rust", "match fault() {\ntrue => panic!(), // CHECK\n_ => {}\n}", ""),
    ("rust", "let on = fault();\nassert!(v.iter().all(|x| !on)); // CHECK", ""),
    ("rust", "let on = fault();\nassert!(\n!on, // CHECK\n);", ""),
]
HONEST = [
    ("python", "n.step(1 if FAULT else 2)\n assert n.term == 2, f'{FAULT}' # CHECK", ""),
    ("python", "n = Node()\n if FAULT: n = Node()\n assert n.leads() and n.term # CHECK", ""),
    ("python", "out = []\n if FAULT:\n  reply = n.step()\n  out.append(reply)\n assert len(out) < 2 # CHECK", ""),
    ("python", "votes = 0\n for m in [1] * (1 + FAULT):\n  if n.step(m): votes += 1\n assert votes < 2 # CHECK", ""),
    ("python", "if FAULT: m.term = 1\n reply = n.step(m)\n assert reply.term == 2 # CHECK", ""),
    ("python", "if FAULT: pump(n)\n assert count(n) < 2 # CHECK", "def pump(n): x = 1\ndef count(n): return n.term"),
    ("go", 'if fault { n.step() }\nif n.leads() {\nt.Fatalf("%v", fault) // CHECK\n}', ""),
    (
        "go",
        "w := &world{drop: fault}\nw.send(m)\nif len(w.out) > 1 {\nt.Fatal() // CHECK\n}",
        "type world struct{ drop bool; out []int }\n"
        "func (w *world) send(m int) {\nif w.drop { return }\nw.out = append(w.out, n.step(m))\n}",
    ),
    ("rust", 'if fault() { n = Node::new(); }\nassert!(n.leads(), "{}", fault()); // CHECK', ""),
    ("rust", "let got = n.step(fault());\nassert_eq!(got, 1); // CHECK", ""),
]


@pytest.mark.parametrize(("language", "body", "top"), STEERED + HONEST)
def test_the_switch_reaches_the_check_only_through_the_target(language, body, top):
    grammar, frame = FRAMES[language]
    text = frame.format(body, top)
    line = text[: text.rindex("CHECK")].count("\n") + 1
    assert Source(grammar, text).steered(line, TARGET) == ((language, body, top) in STEERED)
