"""Turn a TraceFix workspace into a protocol.

`workspace` and `declarations` read the files, and `statements` each process. `lowering` makes a flow graph of a
process, `structure` finds the loops and branches in it, `idioms` tidies them, and `printing` writes the text.
"""

from counterpoint.formats.tracefix.importer import Imported, import_workspace
from counterpoint.formats.tracefix.notes import Note

__all__ = ["Imported", "Note", "import_workspace"]
