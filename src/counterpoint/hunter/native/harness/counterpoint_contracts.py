"""Compiles Vyper contracts in the sandbox, to tell their code from a test's own when an EVM runs it."""

import json
import sys
from importlib import import_module
from pathlib import Path


def main(output: str, *paths: str) -> None:
    vyper, bundles = import_module("vyper"), import_module("vyper.compiler.input_bundle")
    found, errors = [], []
    for path in paths:
        try:
            compiled = vyper.compile_code(
                Path(path).read_text(),
                contract_path=path,
                input_bundle=bundles.FilesystemInputBundle([Path(), Path(path).parent]),
                output_formats=["bytecode_runtime", "source_map_runtime"],
            )
        except Exception as error:  # A module that other contracts import may not compile alone.
            errors.append(f"{path}: {error}")
            continue
        source_map = compiled["source_map_runtime"]
        # Node 0 is the module as a whole, which stands for the code that picks a function.
        own = {counter for counter, (source, node) in source_map["pc_ast_map"].items() if source <= 0 and node}
        lines = {counter: place[0] for counter, place in source_map["pc_pos_map"].items() if counter in own}
        found.append({"path": path.removeprefix("./"), "code": compiled["bytecode_runtime"][2:], "lines": lines})
    if not found:
        sys.exit("\n".join(errors))
    Path(output).write_text(json.dumps({"contracts": found}))


if __name__ == "__main__":
    main(*sys.argv[1:])
