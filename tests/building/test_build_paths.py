"""Plugins and hosts build whatever characters the paths hold."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, SANITIZED, require, run

import pyruntime as rt
from pyruntime._build import LIBRARY_DIR

pytestmark = pytest.mark.skipif(SANITIZED, reason="it runs other copies of the package")

NAMES = ["café,50%", 'it\'s a "b" $HOME #1 *', "a:b=c", os.fsdecode(b"\xff\\;")]
PLUGIN = """#include <anyrt/plugin.h>
    ANYRT_FUNCTION(Int, value) { *result = 7; return 0; }
    ANYRT_PLUGIN(placed, value);"""
HOST = "#include <anyrt/anyrt.h>\nint main(void) { return anyrt_init(); }"
# The copy comes before an editable installation's finder.
START = """import os, runpy, sys
sys.meta_path[:] = [f for f in sys.meta_path if "Redirect" not in type(f).__name__]
sys.path.insert(0, os.environ["PLACE"])
import pyruntime._cffi
assert pyruntime._cffi.__file__.startswith(os.environ["PLACE"])
runpy.run_module("pyruntime", run_name="__main__")"""


def install(folder):
    """Copies the package, and returns a function that runs shell lines with that as `anyrt`."""
    for part in Path(rt._cffi.__file__).parent, Path(rt.__file__).parent:
        shutil.copytree(part, folder / "pyruntime", dirs_exist_ok=True)

    def shell(line, **variables):
        env = {"PLACE": folder, "PY": sys.executable, "START": START, **variables}
        script = f'anyrt() {{ "$PY" -c "$START" "$@"; }}; {line}'
        return run("sh", "-ec", script, cwd=folder, env=env).stdout

    return shell


def value_of(library):
    module = rt.load(library)
    rt.unload(module)
    return module.value()


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES, ids=["accent", "quotes", "colon", "bytes"])
def test_the_documented_lines_work_in_any_folder(tmp_path, name):
    folder = tmp_path / name
    shell = install(folder)
    (folder / f"{name}.c").write_text(PLUGIN)
    (folder / "host.c").write_text(HOST)
    lines = f"""anyrt build "$NAME.c" -o built.so
        flags=$(anyrt config --cflags) libs=$(anyrt config --libs)
        cc -shared -fPIC $flags "$NAME.c" $libs -o cc.so
        {require("clang")} -shared -fPIC $flags "$NAME.c" $libs -o clang.so"""
    shell(lines, NAME=name, ANYRT_CACHE_DIR=folder / "cache", TMPDIR=tmp_path)
    assert [value_of(folder / f"{way}.so") for way in ("built", "cc", "clang")] == [7] * 3
    assert len(list((folder / "cache" / "inputs").iterdir())) == 1  # so the next build is a hit
    host = "cc host.c $(anyrt config --cflags --libs) -o host; ./host"
    shell(host, ANYRT_CACHE_DIR=tmp_path / "cache")


@pytest.mark.parametrize("name", ["ANYRT_demo.c", "two\nlines.c"])
def test_a_files_name_is_not_taken_for_source_text(tmp_path, name):
    (tmp_path / name).write_text(PLUGIN)
    assert value_of(rt.build(str(tmp_path / name))) == 7


def test_flags_are_not_put_in_a_folder_that_others_can_write_to(tmp_path):
    shell = install(tmp_path / "a b")
    shared = tmp_path / f"anyrt-{os.getuid()}"
    shared.mkdir()
    shared.chmod(0o777)
    line = "anyrt config --cflags 2>&1 || true"
    assert "only you can write to" in shell(line, ANYRT_CACHE_DIR="c d", TMPDIR=tmp_path)


def test_the_wheels_cmake_project_builds_against_any_folder(tmp_path):
    folder = tmp_path / (NAMES[0] + NAMES[1])
    shutil.copy(ROOT / "examples" / "wheel" / "CMakeLists.txt", tmp_path)
    (tmp_path / "greeter.c").write_text(PLUGIN)
    python = tmp_path / "python"  # in which `-m pyruntime` is the copy
    python.write_text(
        '#!/bin/sh\nif [ "$1" = -m ]; then shift 2; set -- -c "$START" "$@"; fi\nexec "$PY" "$@"\n'
    )
    python.chmod(0o755)
    options = f"-Danyrt_DIR={LIBRARY_DIR}/cmake/anyrt -DPython_EXECUTABLE={python} -G Ninja"
    line = f"cmake -S {tmp_path} -B {tmp_path}/out {options} && cmake --build {tmp_path}/out"
    install(folder)(line, ANYRT_CACHE_DIR=tmp_path / "cache")
    assert value_of(tmp_path / "out" / "libgreeter.so") == 7
