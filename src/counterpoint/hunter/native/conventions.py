"""What a test's author has to know, short enough for a prompt."""

from counterpoint.hunter.native.outcomes import SWITCH

_COMMON = f"""\
Write one test function that shows one bug. It runs three times with {SWITCH}=1, and must fail each time in the
same way: on one of its assertions, or by a panic in the target. It runs three times with {SWITCH}=0, and must pass.
- The switch chooses only what is done to the target: a message is lost, doubled or late, or a node restarts.
- Both runs reach the same check, and it expects the same in both. Neither the check nor an expected value may depend
  on the switch. If the target panics, both runs must make the call that panics.
- Assert a promise of the target, on what the target reports. Make that the last statement, and say in its message
  which promise is broken.
- The fault must change which lines of the target run, or how often.
- Do not edit or replace the target's code. No new dependency and no network, except loopback.
- A hang is not a finding. Detect that there is no progress, and assert it. Avoid chance and sleeps."""

_OWN = {
    "go": f"""\
Read the switch with `fault := os.Getenv("{SWITCH}") == "1"`. The test may be inside the package, and use the helpers
of its tests. Check with `if ... {{ t.Fatalf(...) }}` or another call that stands as a statement.
No TestMain or unsafe.""",
    "rust": f"""\
Read the switch with `let fault = std::env::var("{SWITCH}").as_deref() == Ok("1");`. The test sees the crate's public
interface, with its default features. Check with `assert!` or `assert_eq!`: a failed `unwrap` in the test is no finding.
No `#[should_panic]`, panic hook or unsafe.""",
    "python": f"""\
Read the switch with `FAULT = os.environ.get("{SWITCH}") == "1"`. Check with `assert`. An exception counts only if the
target crashes with it, not if it uses `raise` to refuse something.
Do not monkeypatch the target's functions, methods or constants, and do not use exec or eval.
A Vyper contract of the repository counts as the target if it is compiled with the default settings and runs on py-evm,
imported at the top of the test or of conftest.py.""",
}


def conventions_for(language: str, where: str) -> str:
    return f"The test is {where}.\n{_COMMON}\n{_OWN[language]}"
