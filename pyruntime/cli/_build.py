"""`anyrt config` and `anyrt build`."""

from __future__ import annotations

import argparse
import shlex
import shutil
from pathlib import Path
from typing import Any

from pyruntime._build import build, compile_flags, link_flags
from pyruntime._files import replacing
from pyruntime.cli._common import UsageError, add_command


def _config(options: argparse.Namespace) -> int:
    if not options.cflags and not options.libs:
        raise UsageError("expected --cflags, --libs or both")
    flags = compile_flags() if options.cflags else []
    print(shlex.join(flags + (link_flags() if options.libs else [])))
    return 0


def _build_plugin(options: argparse.Namespace) -> int:
    if options.output and options.output.resolve() in map(Path.resolve, options.sources):
        raise UsageError(f"the output {str(options.output)!r} is one of the sources")
    try:
        flags = shlex.split(options.flags)
    except ValueError as error:
        raise UsageError(f"cannot split --flags {options.flags!r}: {error}") from None
    library = build(*options.sources, flags=flags)
    if options.output:
        with replacing(options.output) as scratch:
            shutil.copy(library, scratch)
    print(options.output or library)
    return 0


def add_commands(commands: Any) -> None:
    example = (
        "cc -shared -fPIC $(anyrt config --cflags) demo.c $(anyrt config --libs) -o libdemo.so"
    )
    parser = add_command(
        commands, "config", _config, "print the flags for a plugin or a C host", example
    )
    parser.add_argument("--cflags", action="store_true", help="the compiler's flags")
    parser.add_argument("--libs", action="store_true", help="the linker's flags")

    example = "anyrt build demo.c helper.c -o libdemo.so --flags='-O3 -lz'"
    parser = add_command(
        commands, "build", _build_plugin, "compile a plugin and print its path", example
    )
    parser.add_argument("sources", nargs="+", type=Path, metavar="SOURCE", help="C or C++ files")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="copy it out of the cache"
    )
    parser.add_argument(
        "--flags", default="", help="more flags for the compiler; write --flags=..."
    )
