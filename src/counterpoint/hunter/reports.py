"""Write findings for people and for CI: the file that replays, Markdown, a page, JUnit and SARIF."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from counterpoint.errors import Place
from counterpoint.files import write_atomically
from counterpoint.hunter.findings import Finding
from counterpoint.hunter.results import HuntResult
from counterpoint.hunter.stored import stamp
from counterpoint.trace.html import page_data, render_page
from counterpoint.trace.sarif import Alert, sarif
from counterpoint.trace.terminal import printable
from counterpoint.version import __version__

_GRADES = {
    "harm": "A client can see this.",
    "internal": "This breaks a rule inside the protocol. The schedule below shows no harm to a client.",
}
_EVIDENCE = {
    "replayed": "A deterministic simulator found it, and a fresh process replayed it. The library ran unchanged, "
    "through an adapter, and under no faults but those allowed above.",
    "tested": "It rests on the assertion of a test, which a person should review.",
}


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("-.")[-150:] or "finding"


def default_folder(target: str) -> Path:
    """Of a URL only the scheme is used, since the rest may hold a password."""
    name = target.split("://")[0] if "://" in target else target if "@" in target else Path(target).resolve().name
    return Path("counterpoint-findings", slug(name))


def write_finding(finding: Finding, folder: Path) -> Finding:
    """Write its three files, and return it with its `file`."""
    finding = replace(finding, file=folder / f"{slug(finding.name)}.json")
    assert finding.file
    page = page_data(finding.trace, title=finding.target, status=finding.invariant, tone="bad", summary=finding.summary)
    write_atomically(finding.file, finding.stored())
    write_atomically(finding.file.with_suffix(".md"), "\n".join(_markdown(finding, finding.file.name)))
    write_atomically(finding.file.with_suffix(".html"), render_page(page))
    return finding


def remove_finding(finding: Finding) -> None:
    """For one that a plainer finding of the same hunt has replaced."""
    for suffix in (".json", ".md", ".html") if finding.file else ():
        assert finding.file
        finding.file.with_suffix(suffix).unlink(missing_ok=True)


def write_summary(result: HuntResult, folder: Path) -> None:
    write_atomically(folder / "hunt.json", json.dumps(stamp("hunt", 1) | result.to_json(), indent=2) + "\n")
    write_atomically(folder / "junit.xml", _junit(result))
    alerts = [
        Alert(
            each.invariant,
            f"{each.target}: {each.summary}",
            each.place if each.place and Path(each.place.path).is_file() else Place(str(each.file)),
            "error" if each.grade == "harm" and each.evidence == "replayed" else "warning",
        )
        for each in result.findings
    ]
    write_atomically(folder / "findings.sarif", json.dumps(sarif(alerts, version=__version__), indent=2) + "\n")


def _plain(text: str) -> str:
    """One line that Markdown shows as it is."""
    line = printable(" ".join(text.split()))
    return re.sub(r"[\\`*\[\]<>|&~]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", lambda match: f"\\{match[0]}", line)


def _block(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}\n"


def _markdown(finding: Finding, file: str) -> Iterator[str]:
    yield f"# {_plain(finding.target)}: {_plain(finding.summary)}\n"
    grade = _GRADES[finding.grade] if finding.evidence == "replayed" else "Whether a client is harmed was not judged."
    yield f"The invariant {_plain(finding.invariant)} fails. {grade}\n"
    facts = [*finding.facts, *([("Where", str(finding.place))] if finding.place and finding.grade == "harm" else [])]
    facts += [("In doubt", finding.doubt)] if finding.doubt else []
    yield from (f"- **{_plain(heading)}:** {_plain(text)}" for heading, text in facts if "\n" not in text)
    yield f"\n{_EVIDENCE[finding.evidence]}\n"
    yield from (f"## {_plain(heading)}\n\n{_block(text)}" for heading, text in facts if "\n" in text)
    trace = finding.trace
    if trace.events:
        yield "## Steps\n\n| # | Who | What | With this effect |\n|--:|---|---|---|"
    for number, event in enumerate(trace.events, 1):
        effect = trace.source.line(event.line) if trace.source and event.line else ""
        what = f"{event.text} (of step {event.origin + 1})" if event.origin is not None else event.text
        yield f"| {number} | {_plain(event.agent)} | {_plain(what)} | {_plain(effect)} |"
    yield f"\n## To see it again\n\n{_block(f'counterpoint replay {shlex.quote(file)}', 'sh')}"
    yield "Add `--target` to try another version. An invariant can fail for several causes: hunt again after a fix.\n"


def _junit(result: HuntResult) -> bytes:
    """One test for each invariant that held, and one that fails for each finding."""
    broken = {finding.invariant for finding in result.findings}
    held = [name for name in result.checked if name not in broken]
    tests = len(result.findings) + len(held) + len(result.unchecked)
    counts = {
        "tests": tests,
        "failures": len(result.findings),
        "skipped": len(result.unchecked),
        "time": f"{result.seconds:.3f}",
    }
    target = printable(result.target)
    suite = ElementTree.Element("testsuite", {key: str(value) for key, value in counts.items()}, name=target)
    for finding in result.findings:
        case = ElementTree.SubElement(suite, "testcase", classname=target, name=printable(finding.name))
        failure = ElementTree.SubElement(case, "failure", type=finding.grade, message=printable(finding.summary))
        failure.text = printable(f"counterpoint replay {shlex.quote(str(finding.file))}")
    for name in held:
        ElementTree.SubElement(suite, "testcase", classname=target, name=name)
    for name in result.unchecked:
        case = ElementTree.SubElement(suite, "testcase", classname=target, name=name)
        ElementTree.SubElement(case, "skipped", message="The adapter observes too little to check this.")
    ElementTree.indent(suite)
    text: bytes = ElementTree.tostring(suite, encoding="utf-8", xml_declaration=True)
    return text + b"\n"
