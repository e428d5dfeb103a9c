"""The text of a protocol, its syntax tree, and places in it."""

import ast
import warnings
from typing import NamedTuple

from counterpoint.errors import Place, ProtocolError
from counterpoint.files import plain_newlines
from counterpoint.protocol.limits import FILE_BYTES_MAX, NESTING_MAX


class Site(NamedTuple):
    """Where a piece of code starts, as `ast` counts. `callers` holds the calls of helpers that lead there."""

    line: int
    offset: int
    callers: tuple["Site", ...] = ()


class Source:
    def __init__(self, text: str, path: str) -> None:
        self.text = plain_newlines(text.removeprefix("\ufeff"))
        self.path = path
        self.lines = self.text.split("\n")
        self.tree = self._parse()
        self._check_nesting()

    def error(self, site: Site | ast.AST, message: str) -> ProtocolError:
        line, offset = site[:2] if isinstance(site, Site) else site_of(site)[:2]
        column = len(self.lines[line - 1].encode()[:offset].decode(errors="replace")) + 1
        return ProtocolError(message, Place(self.path, line, column))

    def _parse(self) -> ast.Module:
        if len(self.text) > FILE_BYTES_MAX:
            raise ProtocolError(
                f"The text is over the limit of {FILE_BYTES_MAX:,} bytes. Shorten it.", Place(self.path)
            )
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.text)
        except SyntaxError as error:
            place = Place(self.path, error.lineno or 0, max(error.offset or 0, 0))
            raise ProtocolError(f"Syntax error: {error.msg}. A protocol must be valid Python.", place) from None
        except ValueError as error:
            raise ProtocolError(f"This is not Python text: {error}.", Place(self.path)) from None
        except (RecursionError, MemoryError):
            raise ProtocolError(TOO_DEEP, Place(self.path)) from None

    def _check_nesting(self) -> None:
        level: list[ast.AST] = [self.tree]
        for _ in range(NESTING_MAX):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        for node in level:
            if hasattr(node, "lineno"):
                raise self.error(node, TOO_DEEP)


TOO_DEEP = f"The code is nested more than {NESTING_MAX} levels deep. Split it into several statements."


def site_of(node: ast.AST, callers: tuple[Site, ...] = ()) -> Site:
    return Site(getattr(node, "lineno", 1), getattr(node, "col_offset", 0), callers)
