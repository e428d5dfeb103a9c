"""The files of one PySyncObj node, in memory. The library's own journal and dump code runs on top of them."""

import io
from collections.abc import Callable, Mapping
from typing import Any


class Files:
    def __init__(self, content: Mapping[str, bytes], store: Callable[[str, bytes | None], None]) -> None:
        self.content, self._store = dict(content), store

    def put(self, name: str, data: bytes) -> None:
        self.content[name] = data
        if not name.endswith(".tmp"):  # The library never reads those after a restart.
            self._store(name, data)

    def open(self, name: str, mode: str) -> io.BytesIO:
        if "w" in mode:
            return _Writer(self, name)
        if name not in self.content:
            raise FileNotFoundError(name)
        return io.BytesIO(self.content[name])

    def move(self, old: str, new: str) -> None:
        self.put(new, self.content.pop(old))


class _Writer(io.BytesIO):
    def __init__(self, files: Files, name: str) -> None:
        super().__init__()
        self._files, self._name = files, name

    def close(self) -> None:
        if not self.closed:
            self._files.put(self._name, self.getvalue())
        super().close()

    def __del__(self) -> None:
        """A file that was left open must not turn up whenever the collector happens to run."""


class MappedFile:
    """Stands in for the journal's memory map. A write to a map outlives its process as soon as it is made."""

    def __init__(self, files: Files, name: str, **options: Any) -> None:
        self._files, self._name = files, name
        self._data = bytearray(files.content.get(name) or options["defaultContent"])

    def write(self, offset: int, values: bytes) -> None:
        self._data[offset : offset + len(values)] = values
        self._files.put(self._name, bytes(self._data))

    def read(self, offset: int, size: int) -> bytes:
        return bytes(self._data[offset : offset + size])
