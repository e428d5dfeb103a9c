"""A trace and a violation. The modules beside this one are their views: terminal, HTML and SARIF."""

from counterpoint.trace.model import Event, Listing, Trace, Violation

__all__ = ["Event", "Listing", "Trace", "Violation"]
