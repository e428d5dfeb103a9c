"""Let the user's TLC do the search."""

from counterpoint.checker.tlc.search import search_with_tlc

__all__ = ["search_with_tlc"]
