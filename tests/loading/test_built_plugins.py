"""Plugins that are built here, as the loader and the debuggers see them."""

import os
import sys

import pytest
from support import require, run, run_python
from support.loading import refused
from support.sources import HEAD, source

import pyruntime as rt


def test_the_flags_of_anyrt_config_build_a_plugin(tmp_path, load):
    (tmp_path / "one.c").write_text(source())
    anyrt = f"{sys.executable} -m pyruntime"
    run(
        "sh",
        "-c",
        f"cc -shared -fPIC $({anyrt} config --cflags) one.c $({anyrt} config --libs) -o one.so",
        cwd=tmp_path,
    )
    assert load(tmp_path / "one.so").value() == rt.get_function("one.value")() == 1


def test_a_build_is_cached_by_content_headers_included(tmp_path, load):
    (tmp_path / "n.h").write_text("#define N 1\n")
    (tmp_path / "a.c").write_text(HEAD + "ANYRT_PLUGIN(two, value);")
    (tmp_path / "b c.c").write_text(
        HEAD + '#include "n.h"\nANYRT_FUNCTION(Int, value) { *result = N; return 0; }'
    )
    sources = tmp_path / "a.c", tmp_path / "b c.c"
    first = rt.build(*sources)
    built_at = first.stat().st_mtime_ns
    assert (
        run(sys.executable, "-m", "pyruntime", "build", "a.c", "b c.c", cwd=tmp_path).stdout
        == f"{first}\n"
    )
    assert first.stat().st_mtime_ns == built_at
    (tmp_path / "n.h").write_text("#define N 2\n")
    assert load(rt.build(*sources)).value() == 2


def test_a_failed_build_shows_the_compilers_message(monkeypatch):
    with pytest.raises(rt.BuildError, match=r"(?s)plugin\.c:3:.*oops"):
        rt.build(source(value="oops"))
    with pytest.raises(rt.BuildError, match=r"'absent\.c': there is no such file"):
        rt.build("absent.c")
    monkeypatch.setenv("CC", "no-such-cc")
    with pytest.raises(rt.BuildError, match="cannot run the compiler 'no-such-cc'"):
        rt.build(source())


CRASH = (
    HEAD
    + """#include <stdlib.h>
ANYRT_FUNCTION(Int, culprit, (Int, at)) { volatile char *p = malloc(1); *result = p[at]; return 0; }
ANYRT_PLUGIN(crash, culprit);
"""
)


def test_gdb_shows_a_plugins_function_and_line():
    script = f"import pyruntime as rt; rt.load('{rt.build(CRASH, flags=['-O0'])}').culprit(2**46)"
    gdb = require("gdb"), "-batch", "-nx", "-ex", "run", "-ex", "backtrace 3", "--args"
    output = run(
        *gdb, sys.executable, "-c", script, env={"LD_PRELOAD": "", "DEBUGINFOD_URLS": ""}
    ).stdout
    assert "anyrt_typed_culprit (at=" in output
    assert "plugin.c:3" in output


def test_address_sanitizer_shows_a_plugins_function_and_line():
    path = rt.build(CRASH, flags=["-O0", "-fsanitize=address"])
    runtime = run("cc", "-print-file-name=libasan.so").stdout.strip()
    script = "rt.load(sys.argv[1]).culprit(1)"
    errors = run_python(
        script, path, status=None, env={"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0"}
    ).stderr
    assert "heap-buffer-overflow" in errors
    assert "in anyrt_typed_culprit" in errors
    if "libasan" not in os.environ.get("LD_PRELOAD", ""):
        refused(path, r"start the host with LD_PRELOAD=\$\(cc -print-file-name=libasan.so\)")


def test_copies_can_be_real_files_for_profilers(tmp_path):
    script = "print(rt.load(sys.argv[1]).value(), open('/proc/self/maps').read())"
    output = run_python(script, rt.build(source()), env={"ANYRT_COPY_DIR": tmp_path}).stdout
    (copy,) = tmp_path.iterdir()
    assert output.startswith("1 ")
    assert str(copy) in output
    assert "anyrt_body_value" in run("nm", copy).stdout


@pytest.mark.parametrize(
    "flags",
    ["-L {} -lpart", "-L{} -l:libpart.a", "-Wl,--whole-archive,{}/libpart.a,--no-whole-archive"],
)
def test_a_build_notices_a_changed_static_library(tmp_path, flags):
    for value in (1, 2):
        (tmp_path / "part.c").write_text(f"int part(void) {{ return {value}; }}")
        run("sh", "-c", "cc -c -fPIC part.c && ar rc libpart.a part.o", cwd=tmp_path)
        text = source(value="part()", extra="int part(void);")
        module = rt.load(rt.build(text, flags=flags.format(tmp_path).split()))
        rt.unload(module)
        assert module.value() == value


def test_a_build_notices_changed_assembly(tmp_path):
    for value in (1, 2):
        (tmp_path / "part.s").write_text(
            f'.data\n.globl part\npart: .long {value}\n.section .note.GNU-stack, ""\n'
        )
        module = rt.load(
            rt.build(source(value="part", extra="extern int part;"), tmp_path / "part.s")
        )
        rt.unload(module)
        assert module.value() == value
