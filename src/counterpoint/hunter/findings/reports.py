"""Write findings for people and for CI: the file that replays, Markdown, a page, JUnit and SARIF."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Final
from xml.etree import ElementTree

from counterpoint.errors import Place
from counterpoint.hunter.findings.finding import Finding
from counterpoint.hunter.stored import stamp
from counterpoint.trace.html import page_data, render_page
from counterpoint.trace.sarif import Alert, Rule, sarif
from counterpoint.trace.terminal import printable
from counterpoint.version import __version__

HUNT_VERSION = 2
ALSO = "also"
"""The folder for the other schedules of findings."""
_GRADES = {
    "harm": "A client can see this.",
    "internal": "This breaks a rule inside the protocol. The schedule below shows no harm to a client.",
}
_TESTED = {
    "harm": "The code under test panics or raises an exception.",
    "internal": "An assertion of the test fails. Whether a client is harmed was not judged.",
}
_EVIDENCE = {
    "replayed": "A deterministic simulator found it, and a fresh process replayed it. The library ran unchanged, "
    "through an adapter, and under no faults but those allowed above.",
    "tested": "It rests on a test and its fix, which a person should review. Both lie beside this, as patches.",
}


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("-.")[-150:] or "finding"


def default_folder(target: str) -> Path:
    """Of a URL only the scheme is used, since the rest may hold a password."""
    name = target.split("://")[0] if "://" in target else target if "@" in target else Path(target).resolve().name
    return Path("counterpoint-findings", slug(name))


def file_name(finding: Finding) -> str:
    return f"{slug(finding.name)}.json"


def stem_of(name: str) -> str:
    """What all the files of one finding share."""
    return re.sub(r"(\.(test|fix)\.patch|\.\w+)$", "", name)


def finding_files(finding: Finding) -> dict[str, str | bytes]:
    """The content of each, by name. All start with the same stem, but those of its other schedules."""
    name = Path(file_name(finding))
    page = page_data(finding.trace, title=finding.target, status=finding.invariant, tone="bad", summary=finding.summary)
    return {
        **{f"{ALSO}/{file}": content for each in finding.also for file, content in finding_files(each).items()},
        **{
            f"{name.stem}.{kind}.patch": text.encode(errors="surrogateescape") for kind, text in finding.patches.items()
        },
        f"{name.stem}.md": "\n".join(_markdown(finding, name.name)),
        f"{name.stem}.html": render_page(page),
        name.name: finding.stored(),
    }


def summary_files(report: Mapping[str, Any]) -> dict[str, str | bytes]:
    """The content of each, by name. `report` is what `HuntResult.to_json` gives."""
    alerts = map(_alert, report["findings"])
    return {
        "junit.xml": _junit(report),
        "hunt.json": json.dumps({**stamp("hunt", HUNT_VERSION), **report}, indent=2) + "\n",
        "findings.sarif": json.dumps(sarif(alerts, version=__version__, gaps=report["gaps"]), indent=2) + "\n",
    }


def _alert(finding: Mapping[str, Any]) -> Alert:
    statement = finding["facts"].get("Invariant") or "A test that is run against the code passes."
    rule = Rule(
        finding["invariant"],
        f"The invariant {finding['invariant']} fails",
        f"This should hold, and does not: {statement}",
        "Each finding has a Markdown report and a JSON file in the hunt's folder. `counterpoint replay FILE` shows the "
        "failure again, and with --target it tries a fix. One run proves no fix, so hunt again after it.",
    )
    suspects = [f"{each['file']}:{each['first_line']}" for each in finding.get("suspects", ())]
    path, _, line = (finding["place"] or "".join(suspects[:1])).rpartition(":")
    # A native test's place is relative to its repository. A file that is not here gives way to the finding's own.
    folders = (finding["target"], finding["target"].partition("@")[2], "")
    found = [each for folder in folders if os.path.isfile(each := os.path.join(folder, path))]  # noqa: PTH113, PTH118
    place = Place(found[0], int(line)) if found else Place(str(finding["file"]))
    level: Final = "error" if finding["grade"] == "harm" and finding["evidence"] == "replayed" else "warning"
    message = f"{finding['target']}: {finding['summary']}"
    return Alert(rule, message, place, level, key=finding["name"], fingerprint=finding.get("fingerprint", ""))


def _replay(file: str) -> str:
    return f"counterpoint replay {shlex.quote(str(file))}"


def _plain(text: str) -> str:
    """One line that Markdown shows as it is."""
    line = printable(" ".join(text.split()))
    return re.sub(r"[\\`*\[\]<>|&~]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", lambda match: f"\\{match[0]}", line)


def _block(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}\n"


def _what_fails(finding: Finding) -> str:
    if finding.evidence == "tested":
        return _TESTED[finding.grade]
    grade = _GRADES[finding.grade]
    if any(each.grade == "harm" for each in finding.also):
        grade = "A client can be harmed by it: see its other schedules below."
    return f"The invariant {_plain(finding.invariant)} fails. {grade}"


def _markdown(finding: Finding, file: str) -> Iterator[str]:
    yield f"# {_plain(finding.target)}: {_plain(finding.summary)}\n"
    yield f"{_what_fails(finding)}\n"
    facts = [*finding.facts, *([("Where", str(finding.place))] if finding.place and finding.grade == "harm" else [])]
    facts += [("Fingerprint", f"{finding.fingerprint} ({finding.cause})")] if finding.fingerprint else []
    facts += [("In doubt", finding.doubt)] if finding.doubt else []
    yield from (f"- **{_plain(heading)}:** {_plain(text)}" for heading, text in facts if "\n" not in text)
    yield f"\n{_EVIDENCE[finding.evidence]}\n"
    yield from (f"## {_plain(heading)}\n\n{_block(text)}" for heading, text in facts if "\n" in text)
    if finding.suspects:
        yield "## Suspect lines\n\nA guess, the most likely first.\n"
        yield from (f"{at}. {_plain(str(each))}: {_plain(each.why)}" for at, each in enumerate(finding.suspects, 1))
        yield ""
    trace = finding.trace
    if trace.events:
        yield "## Steps\n\n| # | Who | What | With this effect |\n|--:|---|---|---|"
    for number, event in enumerate(trace.events, 1):
        effect = trace.source.line(event.line) if trace.source and event.line else ""
        what = f"{event.text} (of step {event.origin + 1})" if event.origin is not None else event.text
        yield f"| {number} | {_plain(event.agent)} | {_plain(what)} | {_plain(effect)} |"
    if finding.also:
        yield "\n## Other schedules with the same cause\n"
    for each in finding.also:
        link = f"[{_plain(each.invariant)}, in {each.steps} steps]({ALSO}/{slug(each.name)}.md)"
        yield f"- {link}: {_plain(each.summary)}"
    yield f"\n## To see it again\n\n{_block(_replay(file), 'sh')}"
    yield "Add `--target` to try another version. An invariant can fail for several causes: hunt again after a fix.\n"


def _junit(report: Mapping[str, Any]) -> bytes:
    """A failure for each finding, and an error for each gap. An invariant passes only in a hunt without gaps."""
    target = printable(report["target"])
    suite = ElementTree.Element("testsuite", name=target, time=f"{report['seconds']:.3f}")

    def add(name: str, outcome: str | None = None, message: str = "", **more: str) -> ElementTree.Element:
        case = ElementTree.SubElement(suite, "testcase", classname=target, name=printable(name))
        return ElementTree.SubElement(case, outcome, more, message=printable(message)) if outcome else case

    for finding in report["findings"]:
        failure = add(finding["name"], "failure", finding["summary"], type=finding["grade"])
        failure.text = printable(_replay(finding["file"]))
        failure.text += f"\nFingerprint: {finding['fingerprint']}" if finding.get("fingerprint") else ""
    known = [each for each in report.get("known", ()) if each["shows"]]
    for each in known:
        add(each["name"], "skipped", f"The baseline knows this as {each['fingerprint']}: {each['summary']}")
    for number, gap in enumerate(report["gaps"], 1):
        add(f"gap {number}", "error", gap, type="inconclusive")
    broken = {each["invariant"] for finding in report["findings"] for each in (finding, *finding.get("also", ()))}
    broken |= {name for each in known for name in each["invariants"]}
    for name in (each for each in report["checked"] if each not in broken):
        add(name, "skipped" if report["gaps"] else None, "The hunt is inconclusive.")
    for name in report["unchecked"]:
        add(name, "skipped", "The adapter observes too little to check this.")
    for file in report["earlier"]:
        add(Path(file).stem, "skipped", f"An earlier hunt found this. To judge it: {_replay(file)}")
    counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    suite.attrib |= {key: str(len(suite.findall(path))) for key, path in counts.items()}
    ElementTree.indent(suite)
    text: bytes = ElementTree.tostring(suite, encoding="utf-8", xml_declaration=True)
    return text + b"\n"
