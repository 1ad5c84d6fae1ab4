"""Compiling plugins."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from pyruntime import _cffi
from pyruntime._errors import BuildError
from pyruntime._files import replacing

_HOME = Path(_cffi.__file__).parent
INCLUDE_DIR, LIBRARY_DIR = _HOME / "include", _HOME / "lib"
_CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C", ".CPP")


def compile_flags() -> list[str]:
    return [f"-I{INCLUDE_DIR}"]


def link_flags() -> list[str]:
    return [f"-L{LIBRARY_DIR}", "-lanyrt", f"-Wl,-rpath,{LIBRARY_DIR}"]


def _cache_dir() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("ANYRT_CACHE_DIR") or Path(base, "anyrt")).absolute()


def _run(folder: Path, *command: str) -> bytes:
    try:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, check=False
        )
    except OSError as error:
        problem = f"cannot run the compiler {command[0]!r}: {error.strerror}"
        raise BuildError(f"{problem}; install one, or set CC or CXX") from None
    if done.returncode != 0:
        message = done.stderr.decode(errors="replace").strip()
        raise BuildError(f"the compiler failed:\n{message}")
    return done.stdout


def _source_file(source: str | os.PathLike[str]) -> Path:
    """Source text gets a file in the cache, which debuggers can then show."""
    if isinstance(source, str) and ("\n" in source or "ANYRT_" in source.rpartition("/")[2]):
        content = source.encode()
        path = _cache_dir() / hashlib.sha256(content).hexdigest()[:32] / "plugin.c"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as scratch:
                scratch.write_bytes(content)
        return path
    path = Path(source).absolute()
    if not path.is_file():
        raise BuildError(f"cannot build {os.fspath(source)!r}: there is no such file")
    return path


def _language_flags(files: Iterable[Path]) -> list[str]:
    """The C++ driver would take a .c file for C++."""
    arguments = []
    for file in files:
        arguments += ["-x", "c" if file.suffix == ".c" else "none", str(file)]
    return [*arguments, "-x", "none"]


def _linked_files(flags: Sequence[str], folder: Path) -> list[Path]:
    """The objects and static libraries that the flags could lead to."""
    words = [word for flag in flags for word in (flag.split(",") if "-Wl," in flag else [flag])]
    pairs = list(zip(words, [*words[1:], ""], strict=False))
    places, names = (
        [word[2:] or following for word, following in pairs if word.startswith(option)]
        for option in ("-L", "-l")
    )
    archives = [name[1:] if name.startswith(":") else f"lib{name}.a" for name in names]
    paths = [folder / word for word in words]
    paths += [folder / place / archive for place in places for archive in archives]
    return [path for path in paths if path.suffix in (".o", ".a") and path.is_file()]


class _Recipe(NamedTuple):
    files: list[Path]
    flags: list[str]
    folder: Path  # which relative paths in the flags start from

    def build(self) -> Path:
        cxx = any(file.suffix in _CXX_SUFFIXES for file in self.files)
        compiler = shlex.split(os.environ.get("CXX" if cxx else "CC") or ("c++" if cxx else "cc"))
        command = [*compiler, "-O2", "-g", "-fPIC", "-Werror=return-type"]
        command += [] if cxx else ["-Werror=implicit-function-declaration"]
        command += [*compile_flags(), *_language_flags(self.files), *self.flags]

        digest = hashlib.sha256(repr(command).encode(errors="surrogateescape"))
        digest.update(_run(self.folder, *compiler, "--version"))
        # clang would warn of the linker's flags here, which -Werror makes fatal.
        expanded = _run(self.folder, *command, "-E", "-Wno-unused-command-line-argument")
        digest.update(re.sub(rb'(?m)^# \d+ ".*//"$', b"", expanded))  # all but the cwd
        for file in (*self.files, *_linked_files(self.flags, self.folder)):
            digest.update(file.read_bytes())  # not all of these are preprocessed
        library = _cache_dir() / digest.hexdigest()[:32] / f"lib{self.files[0].stem}.so"
        if not library.exists():
            library.parent.mkdir(parents=True, exist_ok=True)
            with replacing(library) as scratch:
                _run(self.folder, *command, "-shared", "-o", str(scratch), *link_flags(), "-lm")
        _RECIPES[str(library.resolve())] = self
        return library


_RECIPES: dict[str, _Recipe] = {}  # by the library's real path


def build(*sources: str | os.PathLike[str], flags: Iterable[str] = ()) -> Path:
    """Compile a plugin and return its path, for `load`; or raise BuildError.

    Each source is a C or C++ file, or C source text. `flags` go to the compiler, CC or CXX.
    The result is cached by the content of the sources and all that they include.
    """
    if not sources:
        raise TypeError("expected at least one source to build")
    extra = shlex.split(flags) if isinstance(flags, str) else list(flags)
    return _Recipe([_source_file(source) for source in sources], extra, Path.cwd()).build()


def rebuild(library: str) -> Path | None:
    """Build a library again from its sources as they are now; None unless this process built it."""
    return _RECIPES[library].build() if library in _RECIPES else None
