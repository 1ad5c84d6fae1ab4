"""Running a Python file as a plugin. The loader stages and commits what the file registers."""

from __future__ import annotations

import ast
import importlib.util
import linecache
import os
import sys
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from itertools import takewhile
from pathlib import Path
from threading import Condition, get_ident
from types import FrameType, ModuleType

from pyruntime._binding.errors import LoadError

# By module name, the namespace of each version that is loading or still in use, oldest first.
_namespaces: dict[str, list[ModuleType]] = {}


class _Turns:
    """The loader lets other threads in while a file runs. This keeps two from running one file."""

    def __init__(self) -> None:
        self._changed = Condition()
        self._runners: dict[str, int] = {}  # the thread that is loading each file
        self._awaited: dict[int, str] = {}  # the file that each thread waits for

    def _waits_for(self, path: str, thread: int) -> bool:
        """Whether the load of `path` that is under way cannot end until `thread` goes on."""
        runner = self._runners.get(path)
        while runner is not None and runner != thread:
            runner = self._runners.get(self._awaited.get(runner, ""))
        return runner == thread

    @contextmanager
    def take(self, path: str) -> Iterator[None]:
        thread = get_ident()
        with self._changed:
            if self._waits_for(path, thread):
                raise LoadError(f"cannot load '{path}': it loads or depends on itself")
            self._awaited[thread] = path
            try:
                self._changed.wait_for(lambda: path not in self._runners)
            finally:
                del self._awaited[thread]
            self._runners[path] = thread
        try:
            yield
        finally:
            with self._changed:
                del self._runners[path]
                self._changed.notify_all()


# Each process has its own, since a fork may inherit a turn that no thread of the child will end.
_turns: dict[int, _Turns] = {}


def _import_package(path: str) -> None:
    package = _package_of(Path(path))
    if not package:
        return
    try:
        importlib.import_module(package)
    except Exception as error:
        problem = f"importing its package {package} raised {type(error).__name__}: {error}"
        raise LoadError(f"cannot load '{path}': {problem}") from error


@contextmanager
def loading(path: bytes, runs_here: bool) -> Iterator[None]:
    """Goes around the load of a file. Its package comes first, since that may load the file too."""
    file = os.path.realpath(os.fsdecode(path))
    if runs_here:
        _import_package(file)
    with _turns.setdefault(os.getpid(), _Turns()).take(file):
        yield


def _is_top_level_package(folder: Path) -> bool:
    try:
        spec = importlib.util.find_spec(folder.name)
    except ValueError:  # it is imported, and has no spec
        return False
    places = spec.submodule_search_locations if spec else None
    return any(Path(place).resolve() == folder for place in places or ())


def _package_of(path: Path) -> str:
    """The importable package that holds the file, or an empty string."""
    folders = list(takewhile(lambda folder: folder.name.isidentifier(), path.parents))
    regular = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), folders))
    if not regular:
        return ""
    for top in folders[len(regular) - 1 :]:  # namespace packages may lie above the regular ones
        if _is_top_level_package(top):
            return ".".join(path.parent.relative_to(top.parent).parts)
    return ""


def _module_name(path: Path) -> str:
    """It hides no importable module, and is the same in every process, as pickle needs."""
    name = f"{path.name.partition('.')[0]}_{zlib.crc32(os.fsencode(path)):08x}"
    package = _package_of(path)
    return f"{package}.{name}" if package else name


def _show_newest(name: str) -> None:
    """Any thread's finalizer may change the versions, so this checks again instead of locking."""
    while True:
        newest = _namespaces[name][-1:]
        if newest:
            sys.modules[name] = newest[0]
        else:
            sys.modules.pop(name, None)
        if _namespaces[name][-1:] == newest:
            return


def _withdraw(name: str, namespace: ModuleType) -> None:
    _namespaces[name].remove(namespace)
    _show_newest(name)


class _Presence:
    """Keeps a namespace in `sys.modules` while it lives. Dataclasses and pickle look there."""

    def __init__(self, namespace: ModuleType) -> None:
        name = namespace.__name__
        _namespaces.setdefault(name, []).append(namespace)
        _show_newest(name)
        self.end = weakref.finalize(self, _withdraw, name, namespace)
        self.end.atexit = False


def _execute(path: str, content: bytes, namespace: ModuleType) -> None:
    code = compile(content, path, "exec", dont_inherit=True)
    # Tracebacks then show this version, though the file has changed or is on another machine.
    lines = [f"{line}\n" for line in importlib.util.decode_source(content).split("\n")]
    linecache.cache[path] = len(content), None, lines, path
    exec(code, vars(namespace))


def _failure(path: str, error: BaseException) -> LoadError:
    return LoadError(f"cannot load '{path}': it raised {type(error).__name__}: {error}")


def _assigned(statement: ast.stmt) -> tuple[list[ast.expr], ast.expr | None]:
    """The targets and the value of an assignment. Any other statement has neither."""
    if isinstance(statement, ast.Assign):
        return statement.targets, statement.value
    if isinstance(statement, ast.AnnAssign):
        return [statement.target], statement.value
    return [], None


def _literals(path: str, tree: ast.Module, name: str, example: object) -> list[object]:
    """The texts that the file assigns to `name`. There may be several if `example` is a list."""
    stores = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)
    ]
    if not stores:
        return []
    assignments = map(_assigned, tree.body)
    value = next((value for targets, value in assignments if targets == stores), None)
    items = [value]
    if isinstance(example, list) and isinstance(value, ast.List | ast.Tuple):
        items = [*value.elts]
    texts: list[object] = [item.value if isinstance(item, ast.Constant) else None for item in items]
    if not all(isinstance(text, str) for text in texts):
        raise LoadError(
            f"cannot load '{path}': expected one assignment of a literal at the top level, as in "
            f"{name} = {example!r}, got something else on line {stores[-1].lineno}"
        )
    return texts


def read(path: str, content: bytes) -> list[object]:
    """The PYTHON_READ of ffi/loader/python_file.h."""
    try:
        tree = ast.parse(content, path)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise _failure(path, error) from error
    doc = (ast.get_docstring(tree, clean=False) or "").encode("utf-8", "replace") or None
    if b"ANYRT_" not in content:  # which spares a walk through the whole tree
        return [doc, None]
    version = _literals(path, tree, "ANYRT_PLUGIN_VERSION", "1.2.0")
    requirements = _literals(path, tree, "ANYRT_REQUIRES", ["codec>=1.9"])
    return [doc, version[0] if version else None, *requirements]


def run(path: str, content: bytes) -> tuple[str | None, object]:
    """The PYTHON_RUN of ffi/loader/python_file.h."""
    spec = ModuleSpec(_module_name(Path(path)), None, origin=path)
    namespace = importlib.util.module_from_spec(spec)
    namespace.__file__ = path
    presence = _Presence(namespace)
    try:
        _execute(path, content, namespace)
    except BaseException as error:
        presence.end()
        if not isinstance(error, Exception | SystemExit):
            raise
        raise _failure(path, error) from error
    return namespace.__doc__ if isinstance(namespace.__doc__, str) else None, presence


def is_importing() -> bool:
    """Whether the caller is in a module that a Python plugin is importing.

    Such a module runs only once. If its names were the plugin's, a reload would lose them.
    """
    importing = False
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code not in (_execute.__code__, _import_package.__code__):
        module = frame.f_globals.get("__name__")
        if module == "pyruntime._module":  # a library's set-up code is calling
            return False
        importing |= module == "importlib._bootstrap"
        frame = frame.f_back
    return importing and frame is not None
