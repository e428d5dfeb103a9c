"""Make a `Lead` of a reproducible failure, and a `Finding` of a lead with its fix."""

from counterpoint.errors import Place
from counterpoint.hunter.findings.finding import Finding
from counterpoint.hunter.findings.leads import RECIPE_VERSION, Failure, Lead, Recipe, digest
from counterpoint.hunter.native.fixes import patches
from counterpoint.hunter.native.outcomes import trimmed
from counterpoint.hunter.native.verdict import OFF, ON, RUNS
from counterpoint.trace import Event, Listing, Trace

_REVIEW = "A person should review this. The project's tests allow the fix, but may not say all that it promises."
_REVIEW_UNTESTED = "A person should review this. No test of the project says whether it wants the fix."


def lead_of(recipe: Recipe, failure: Failure, output: str) -> Lead:
    kinds = {"assertion": f"An assertion of {recipe.function} fails", "panic": "The target panics"}
    what = kinds.get(failure.kind, "The target raises an exception")
    own = [at for at in failure.stack if at.path == recipe.path and failure.kind == "assertion"]
    said = trimmed(failure.message).partition("\n")[0].removeprefix("AssertionError: ").strip()
    summary = f"{what} at {(own or failure.stack)[0]}{f': {said}' if said else '.'}"
    return Lead(recipe=recipe, failure=failure, summary=summary, output=trimmed(output))


def finding_of(lead: Lead, fix: str, place: Place, *, passing: int, target: str, sandbox: str) -> Finding:
    """`place` is where the fix starts, and `passing` how many of the project's tests pass before and after it."""
    recipe, is_panic = lead.recipe, lead.failure.kind != "assertion"
    untested = "None passed for this code, so nothing but the test judged the fix."
    facts = {
        "Review": _REVIEW if passing else _REVIEW_UNTESTED,
        "Test": lead.test,
        "Runs": f"It failed {RUNS} times of {RUNS} with {ON}, and passed with {OFF}. With the fix it passes with both.",
        "Project's tests": f"All that passed before the fix still pass: {passing:,}." if passing else untested,
        "Sandbox": sandbox,
        "Fix": fix,
    }
    trace = _trace(lead)
    return Finding(
        name=lead.name,
        target=target,
        pack=None,
        invariant="panic" if is_panic else "assertion",
        grade="harm" if is_panic else "internal",  # The judge cannot tell whether a client sees what is asserted.
        evidence="tested",
        summary=lead.summary,
        cause=f"mended at {place} ({digest(fix)})",
        steps=len(trace.events),
        trace=trace,
        recipe={"version": RECIPE_VERSION, **recipe._asdict(), "fix": fix},
        facts=tuple(facts.items()),
        place=place,
        patches={"test": patches.diff({recipe.path: recipe.text}, (), lambda path: ""), "fix": fix},
    )


def _trace(lead: Lead) -> Trace:
    """The calls that lead to the failure."""
    recipe, events = lead.recipe, []
    listing = Listing(recipe.path, recipe.text)
    for depth, frame in reversed(list(enumerate(lead.failure.stack[:20]))):
        own = frame.path == recipe.path and 0 < frame.line <= recipe.text.count("\n") + 1
        events.append(
            Event(
                agent="test" if own else "repository",
                step="call" if depth else "fail",
                line=frame.line if own else None,
                text=listing.line(frame.line).strip() if own else str(frame),
                faulty=depth == 0,
                detail=None if depth else lead.output,
            )
        )
    return Trace(agents=("test", "repository"), events=tuple(events), source=listing)
