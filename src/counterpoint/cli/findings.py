"""How a hunt's findings are printed."""

import shlex
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from counterpoint.cli.output import Exit, count, say, warn, width
from counterpoint.trace.terminal import paint, printable, render_violation

if TYPE_CHECKING:
    from counterpoint.hunter.findings.finding import Finding
    from counterpoint.hunter.findings.results import CodeCoverage, HuntResult

_FUNCTIONS_SHOWN_MAX = 8
_FACTS_SHOWN = {"Stuck in": "", "Not fully shrunk": "", "Project's tests": "The project's tests: "}
"""By heading, each with what is said before it."""


def exit_for(result: "HuntResult") -> Exit:
    if result.unreplayed:
        warn("The adapter is not deterministic. Try --self-test.")
    if result.interrupted:
        return Exit.INTERRUPTED
    if result.findings:
        return Exit.FAULT
    return Exit.BAD_INPUT if result.unreplayed else Exit.OK if result.is_conclusive else Exit.INCONCLUSIVE


def show_hunt(result: "HuntResult", out: Path, *, show_phases: bool = False) -> None:
    findings = result.findings
    noun = "new finding" if result.known else "finding"
    verdict = paint(f"✗ {count(len(findings), noun)}", "red")
    effort = f"{count(result.runs, 'run')}, {count(result.steps, 'step')}, " if result.runs else ""
    effort += f"{result.seconds:.1f} s{', interrupted' if result.interrupted else ''}"
    if not findings:
        verdict = paint(f"✓ no {noun}", "green") if result.is_conclusive else paint("? inconclusive", "yellow")
    say(f"{verdict}  {paint(result.target, 'bold')}  {paint(effort, 'dim')}")
    if findings and findings[0].evidence == "replayed" and findings[0].trace.events:
        say(f"\n{render_violation(findings[0].violation, width=width())}")
    _show_findings(findings)
    if result.coverage:
        say()
        _wrapped("Covered: " + ", ".join(f"{number:,}\xa0{name}" for name, number in result.coverage.items()) + ".")
    if code := result.code:
        _show_code(code, result.runs)
    if result.unchecked:
        _wrapped(f"Not checked, since the adapter observes too little: {', '.join(result.unchecked)}.")
    for outcome in result.scenarios if show_phases else ():
        phases = ", ".join(f"{runs:,}" for runs in outcome.reached[1:])
        _wrapped(f"{outcome.name}: {outcome.reached[0]:,} runs; through each phase: {phases}; hits: {outcome.hits:,}.")
        if outcome.diagnosis:
            say(printable(textwrap.indent(outcome.diagnosis, "  ")))
    for gap in result.gaps:
        _wrapped(gap)
    for abandoned in result.abandoned[:1]:
        say(printable(textwrap.indent(abandoned.stack.expandtabs(4), "    ")))
        if abandoned.file:
            say(printable(f"To see it again:\n  {shlex.join(['counterpoint', 'replay', abandoned.file])}"))
    if result.earlier:
        _wrapped(
            f"{out} also holds {count(len(result.earlier), 'finding')} of earlier hunts, which this one did not judge."
        )
    if findings:
        again = ["counterpoint", "replay", str(findings[0].file)]
        again += ["--target", result.target] if findings[0].evidence == "tested" else []
        say(printable(f"\nReports are in {out}. To see one again:\n  {shlex.join(again)}"))


def show_baseline(result: "HuntResult", file: Path, out: Path, *, is_recorded: bool) -> None:
    from counterpoint.hunter.findings.baseline import UPDATED

    say()
    for each in result.known:
        say(
            printable(f"  {'known' if each.shows else 'gone ':8} {each.name}  {each.fingerprint}  {each.note}".rstrip())
        )
    shown = {each.fingerprint: each.shows for each in sorted(result.known, key=lambda each: each.shows)}
    gone = sum(not each.shows for each in result.known)
    if gone:
        _wrapped("The steps of one that is gone no longer fail. It is fixed, or they no longer fit the library.")
    for finding in (each for each in result.findings if each.fingerprint in shown):
        why = "does without something which that needs" if shown[finding.fingerprint] else "has other steps"
        _wrapped(f"{finding.name} has a fingerprint that is in the baseline, but {why}. It may be another bug.")
    if is_recorded:
        kept = count(len(result.known) - gone + len(result.findings), "finding")
        say(printable(f"Wrote {file}, with {kept}. Hunts with --baseline now fail only on others."))
    elif result.findings or gone:
        say(printable(f"To accept this as known:\n  {shlex.join(['cp', str(out / UPDATED), str(file)])}"))


def _show_code(code: "CodeCoverage", runs: int) -> None:
    which = "The runs" if code.runs == runs else f"A sample of {count(code.runs, 'run')}"
    text = f"{which} reached {code.reached / code.points:.0%} of the library's code"
    if functions := code.functions_unreached:
        names = [*dict.fromkeys(each.rpartition(": ")[2] for each in functions)][:_FUNCTIONS_SHOWN_MAX]
        more = " and more, which hunt.json lists" * (len(functions) > len(names))
        text += f", and not {count(len(functions), 'function')}: {', '.join(names)}{more}"
    _wrapped(f"{text}.")


def _show_findings(findings: "tuple[Finding, ...]") -> None:
    for finding in findings:
        grade, indent = paint(f"{finding.grade:8}", "red" if finding.grade == "harm" else "yellow"), " " * 11
        proof = f"{count(finding.steps, 'step')}, replayed" if finding.evidence == "replayed" else "tested: review it"
        say(f"\n  {grade} {paint(finding.name, 'bold')}  {paint(f'{proof}  {finding.fingerprint}'.strip(), 'dim')}")
        _wrapped(finding.summary + (f" (In doubt: {finding.doubt})" if finding.doubt else ""), indent)
        if finding.evidence == "tested":
            _wrapped(finding.cause, indent)
        for heading, text in finding.facts:
            if heading in _FACTS_SHOWN:
                _wrapped(f"{_FACTS_SHOWN[heading]}{text}", indent)
        if others := [f"{each.invariant} ({each.steps}\xa0steps)" for each in finding.also]:
            _wrapped(f"Also: {', '.join(others)}", indent)
        if finding.suspects:
            _wrapped(
                f"Look at: {', '.join(str(each).replace(' ', chr(0xA0)) for each in finding.suspects[:3])}", indent
            )


def _wrapped(text: str, indent: str = "") -> None:
    lines = textwrap.fill(text, width(), initial_indent=indent, subsequent_indent=indent or "  ")
    say(printable(lines.replace("\xa0", " ")))
