"""Reads the coverage that `-C instrument-coverage` records: the map in an ELF program, and the counters of a run.

LLVM's own readers must match the compiler's version exactly, and a Rust toolchain comes without them.
The formats are those of llvm.org/docs/CoverageMappingFormat.html and InstrProfileFormat.html.
"""

import hashlib
import os
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

_PROFILE_MAGIC = 0xFF6C70726F667281
_HEADER_WORDS = {9: 14, 10: 16}
_RECORD = struct.Struct("<QQq24xI12x")


class Region(NamedTuple):
    file: str
    line: int
    column: int
    line_last: int


class _Function(NamedTuple):
    expressions: list[tuple[int, int]]
    regions: list[tuple[Region, int]]


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.offset = data, 0

    def number(self) -> int:
        value = shift = 0
        while True:
            byte = self.data[self.offset]
            self.offset += 1
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value

    def take(self, size: int) -> bytes:
        self.offset += size
        return self.data[self.offset - size : self.offset]


def _sections(program: bytes) -> dict[bytes, bytes]:
    if program[:6] != b"\x7fELF\x02\x01":
        raise ValueError("the test is not a 64-bit little-endian ELF program")
    (start,), (size, count, names) = struct.unpack_from("<Q", program, 40), struct.unpack_from("<HHH", program, 58)
    headers = [struct.unpack_from("<I20xQQ", program, start + index * size) for index in range(count)]
    found = {}
    for name, offset, length in headers:
        name += headers[names][1]
        if program.startswith(b"__llvm_cov", name):
            found[program[name : program.index(0, name)]] = program[offset : offset + length]
    return found


def _aligned(offset: int) -> int:
    return -(-offset // 8) * 8


def _file_lists(section: bytes) -> Iterator[tuple[bytes, list[str]]]:
    offset = 0
    while offset < len(section):
        size, version = struct.unpack_from("<4xI4xI", section, offset)
        if version not in (5, 6):
            raise ValueError(f"the coverage map has version {version + 1}")
        reader = _Reader(section[offset + 16 : offset + 16 + size])
        count, plain, packed = reader.number(), reader.number(), reader.number()
        listed = _Reader(zlib.decompress(reader.take(packed)) if packed else reader.take(plain))
        names = [os.fsdecode(listed.take(listed.number())) for _ in range(count)]
        digest = hashlib.md5(reader.data, usedforsecurity=False).digest()[:8]
        yield digest, [os.path.join(names[0], name) for name in names]  # noqa: PTH118
        offset = _aligned(offset + 16 + size)


def _function(data: bytes, names: list[str | None]) -> _Function:
    reader, regions = _Reader(data), []
    files = [names[reader.number()] for _ in range(reader.number())]
    if not any(files):
        return _Function([], [])
    expressions = [(reader.number(), reader.number()) for _ in range(reader.number())]
    for file in files:
        line = 0
        for _ in range(reader.number()):
            counter = reader.number()
            is_code = counter & 3 or not counter
            if not is_code and not counter & 4 and counter >> 3 != 2:  # Neither an expansion nor skipped text.
                raise ValueError("the coverage map has branch regions")
            line += reader.number()
            column, height, column_last = reader.number(), reader.number(), reader.number()
            if file and is_code and not column_last >> 31:
                regions.append((Region(file, line, column, line + height), counter))
    return _Function(expressions, regions)


class CoverageMap:
    """Raises `ValueError` for a format that it does not know, and never guesses."""

    def __init__(self, program: bytes, wanted: Callable[[str], str | None]) -> None:
        """`wanted` gives the name to report a source file under, or `None` to leave it out."""
        sections = _sections(program)
        lists = {key: [*map(wanted, names)] for key, names in _file_lists(sections.get(b"__llvm_covmap", b""))}
        self._functions: dict[tuple[int, int], _Function] = {}
        section, offset = sections.get(b"__llvm_covfun", b""), 0
        while offset + 28 <= len(section):
            name, size, shape, key = struct.unpack_from("<QIQ8s", section, offset)
            if any(lists.get(key, ())):
                self._functions[name, shape] = _function(section[offset + 28 : offset + 28 + size], lists[key])
            offset = _aligned(offset + 28 + size)

    def counts(self, profile: bytes) -> dict[Region, int]:
        """How often each region ran, over all instances of a generic function."""
        magic, version, ids_size, records, padding = struct.unpack_from("<5Q", profile)
        if magic != _PROFILE_MAGIC or (version := version & 0xFFFFFFFF) not in _HEADER_WORDS:
            raise ValueError(f"the profile has version {version}")
        start, (distance,) = 8 * _HEADER_WORDS[version] + ids_size, struct.unpack_from("<q", profile, 80)
        counters_start = start + records * _RECORD.size + padding
        found: dict[Region, int] = {}
        for index in range(records):
            name, shape, pointer, count = _RECORD.unpack_from(profile, start + index * _RECORD.size)
            if function := self._functions.get((name, shape)):
                # Each record points at its counters from where it lay in memory.
                offset = counters_start + pointer - distance + index * _RECORD.size
                counters = struct.unpack_from(f"<{count}Q", profile, offset)
                known: dict[int, int] = {}
                for region, counter in function.regions if any(counters) else ():
                    # A panic leaves a function by no edge that is counted, and a difference can then be negative.
                    found[region] = found.get(region, 0) + max(_value(counter, function, counters, known), 0)
        return found


def _value(counter: int, function: _Function, counters: tuple[int, ...], known: dict[int, int]) -> int:
    tag, index = counter & 3, counter >> 2
    if tag < 2:
        return counters[index] if tag else 0
    if counter not in known:
        left, right = (_value(each, function, counters, known) for each in function.expressions[index])
        known[counter] = left - right if tag == 2 else left + right
    return known[counter]
