"""The `anyrt` command. Status 0 is success, 1 a failed file or call, and 2 wrong usage."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

import pyruntime as rt
from pyruntime.cli import bench, check, compiling, inspecting, run
from pyruntime.cli.common import UsageError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="anyrt",
        description="Build plugins, and inspect, check, run and time plugins and compiled models.",
        epilog="`anyrt COMMAND --help` shows an example.",
    )
    parser.add_argument("--version", action="version", version=f"anyrt {version('anyrt')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    for module in (compiling, inspecting, check, run, bench):
        module.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    parser = _parser()
    # Options may stand between a function's arguments, which argparse alone would then reject.
    options, extra = parser.parse_known_args(argv)
    unknown = [text for text in extra if text.startswith("--") or "arguments" not in options]
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if extra:
        options.arguments += extra
    try:
        for plugin in getattr(options, "plugin", ()):
            rt.load(plugin)
        status: int = options.run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `anyrt inspect model.so | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except UsageError as error:
        print(f"anyrt {options.command}: {error}", file=sys.stderr)
        return 2
    except Exception as error:  # a plugin may raise any kind
        print(f"anyrt {options.command}: {type(error).__name__}: {error}", file=sys.stderr)
        return 1
    return status
