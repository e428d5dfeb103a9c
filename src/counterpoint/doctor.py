"""Which optional tools and extras are there, and how to get the rest."""

import os
import shutil
from importlib import metadata
from typing import NamedTuple

from counterpoint.checker.native import native_kernel
from counterpoint.checker.tlc import toolbox
from counterpoint.errors import CounterpointError
from counterpoint.files import cache_folder


class Part(NamedTuple):
    name: str
    purpose: str
    found: str | None
    """Its path or version."""
    remedy: str


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def examine() -> list[Part]:
    """Look for each part. This also compiles the kernel, if that has not been done."""
    try:
        jar, jar_remedy = str(toolbox.find_jar()), ""
    except CounterpointError as error:
        jar, jar_remedy = None, str(error) if error.place else toolbox.HOW_TO_GET_JAR
    kernel = f"cached in {cache_folder()}" if native_kernel() else None
    sandbox = next(filter(None, map(shutil.which, ("bwrap", "docker", "podman"))), None)
    return [
        Part(
            "kernel", "long searches", kernel, "This system forbids code made at run time, so searches are far slower."
        ),
        Part("java", "check --engine tlc", toolbox.find_java(), toolbox.HOW_TO_GET_JAVA),
        Part("tla2tools.jar", "check --engine tlc", jar, jar_remedy),
        Part("psycopg", "runs in PostgreSQL, and hunting it", _version("psycopg"), "pip install 'psycopg[binary]'"),
        Part(
            "model",
            "design, and --model",
            os.environ.get("COUNTERPOINT_MODEL"),
            "Set COUNTERPOINT_MODEL, or pass --model.",
        ),
        Part("go", "hunting Go", shutil.which("go"), "Install Go from https://go.dev/dl."),
        Part("cargo", "hunting Rust", shutil.which("cargo"), "Install Rust from https://rustup.rs."),
        Part("sandbox", "confirm, hunt --model", sandbox, "`apt install bubblewrap`, or install Docker or Podman."),
        Part("distributed", "hunt --cluster", _version("distributed"), "pip install distributed"),
        Part("spin", "checking exported Promela", shutil.which("spin"), "`apt install spin` or `brew install spin`."),
    ]
