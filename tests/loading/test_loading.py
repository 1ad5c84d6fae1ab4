"""Finding and loading plugins, and refusing what is none."""

import os
import struct
from pathlib import Path

import models
import pytest
from support import Assembler, ret, run, run_python
from support.loading import place, refused
from support.sources import HEAD, source

import pyruntime as rt
from pyruntime._build import compile_flags


def test_a_taken_name_fails_the_whole_load_and_names_both_owners(tmp_path, load):
    load(place(tmp_path / "first.so", source()))
    second = place(tmp_path / "second.so", source(value=2, functions=("fresh", "value")))
    refused(second, r"'one\.value' is already registered by .*first\.so, so .*second\.so cannot")
    assert rt.get_function("one.value")() == 1


MISTAKES = {
    "built for anyrt ABI 2, but this runtime has ABI 1": source(
        extra="#undef ANYRT_ABI_VERSION\n#define ANYRT_ABI_VERSION 2"
    ),
    "undefined symbol: absent": source(value="absent()", extra="int absent(void);"),
    "the symbol anyrt_from_the_future": source(
        value="anyrt_from_the_future()", extra="int anyrt_from_the_future(void);"
    ),
    "the symbol TVMFFIUnheardOf, a part of tvm-ffi": source(
        value="TVMFFIUnheardOf()", extra="int TVMFFIUnheardOf(void);"
    ),
    "no plugin": "#include <stdlib.h>\n__attribute__((constructor)) void stop(void) { abort(); }\n",
    "lists 'ghost', but no ANYRT_FUNCTION defines it": HEAD + "ANYRT_PLUGIN(one, ghost);\n",
    "registers the name 'one.value' twice": source().replace("one, value", "one, value, value"),
    "declaration of 'f' is wrong.*column": HEAD
    + 'ANYRT_FUNCTION(None, f, (TensorOf("flaot32"), x)) { return 0; }\nANYRT_PLUGIN(one, f);',
    "set-up failed with OSError: no licence": source(
        extra='ANYRT_SETUP() { return anyrt_raise("OSError", "no licence"); }'
    ),
    "ANYRT_SETUP failed with status 3 and set no error": source(
        extra="ANYRT_SETUP() { return 3; }"
    ),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_in_a_plugin_is_a_load_error(tmp_path, no_leaks, cause):
    refused(place(tmp_path / "bad.so", MISTAKES[cause]), cause)


def test_a_library_that_only_uses_the_runtime_is_no_plugin(tmp_path):
    refused(
        place(tmp_path / "bad.so", HEAD + "int f(void) { return anyrt_init(); }"),
        "registers nothing",
    )


def for_machine(content, machine):
    return content[:18] + struct.pack("<H", machine) + content[20:]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _: b"", "empty"),
        (lambda content: content[: len(content) // 2], "truncated"),
        (lambda content: content[:20], "truncated"),
        (lambda _: b"int main() {}\n" * 9, "a text file; source code must be built first"),
        (
            lambda _: b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64,
            "Git LFS pointer",
        ),
        (lambda content: for_machine(content, 243), "built for RISC-V, but this processor is"),
    ],
)
def test_a_file_that_is_no_library_says_what_it_is(tmp_path, no_leaks, change, cause):
    (tmp_path / "bad.so").write_bytes(change(rt.build(source()).read_bytes()))
    refused(tmp_path / "bad.so", cause)


def test_every_truncation_of_a_model_is_refused(tmp_path, no_leaks):
    content = models.compiled("tiny_rnn").read_bytes()
    for size in range(1, len(content), 307):
        (tmp_path / "cut.so").write_bytes(content[:size])
        refused(tmp_path / "cut.so", "truncated")


def test_what_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.so")
    refused(tmp_path / "absent.so", "No such file")
    refused(tmp_path, "got a directory")
    refused(tmp_path / "pipe.so", "pipe")


def test_loading_twice_by_any_path_is_harmless(tmp_path, load):
    path = place(tmp_path / "моя папка %s" / "lib 插件.so", source())
    (tmp_path / "link.so").symlink_to(path)
    assert load(path) == load(str(path)) == load(tmp_path / "link.so")


def with_dependency(folder, dependency, value="helper()"):
    place(folder / "lib" / "libhelper.so", dependency)
    (folder / "one.c").write_text(source(value=value, extra="int helper(void);"))
    run(
        "cc",
        "-shared",
        "-fPIC",
        *compile_flags(),
        "one.c",
        "-Llib",
        "-lhelper",
        "-Wl,-rpath,$ORIGIN/lib",
        "-o",
        "one.so",
        cwd=folder,
    )
    return folder / "one.so"


def test_a_dependency_is_found_beside_the_plugin_or_reported_missing(tmp_path):
    path = with_dependency(tmp_path, "int helper(void) { return 7; }\n")
    assert run_python("print(rt.load(sys.argv[1]).value())", path).stdout == "7\n"
    helper = tmp_path / "lib" / "libhelper.so"
    helper.write_bytes(helper.read_bytes()[:5000])
    refused(path, r"its dependency .*libhelper\.so.* truncated")
    helper.unlink()
    refused(path, r"depends on is missing: libhelper\.so")


def test_a_dependency_that_uses_the_runtime_loads_and_fails_with_its_plugin(tmp_path, load):
    dependency = source(
        "helper", extra='int helper(void) { return anyrt_raise("KeyError", "inner"); }'
    )
    path = with_dependency(tmp_path, dependency, "0; return helper()")
    with rt.override("one.value", abs):
        refused(path, "already registered by Python")
    with pytest.raises(KeyError, match="inner"):
        load(path).value()
    assert load(tmp_path / "lib" / "libhelper.so").value() == 1


def test_a_bare_name_is_sought_on_the_path_and_never_in_the_current_folder(
    tmp_path, monkeypatch, load
):
    place(tmp_path / "libone.so", source())
    place(tmp_path / "one", source())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANYRT_PLUGIN_PATH", f":{tmp_path}/a::{tmp_path}/b:")
    with pytest.raises(rt.LoadError, match=r"(?s)/a/libone\.so.*/b/one\.so.*anyrt\.plugins"):
        rt.load("one")
    rt.unload(rt.load(Path("one")))
    place(tmp_path / "b" / "libone.so", source(value=2))
    assert load("one").value() == 2


def test_the_link_report_names_a_plugin_on_the_path_without_running_it(tmp_path, monkeypatch):
    path = place(
        tmp_path / "libprep.so",
        source(extra="__attribute__((constructor)) void stop(void) { __builtin_trap(); }"),
    )
    (tmp_path / "broken.so").write_text("not a library")
    monkeypatch.setenv("ANYRT_PLUGIN_PATH", str(tmp_path))
    a = Assembler()
    with pytest.raises(rt.LinkError, match=f"the plugin {path} provides it, but is not loaded"):
        a.function("main", [], a.call(0, "one.value"), ret(0)).vm()


def test_an_unknown_name_raises_the_public_class():
    with pytest.raises(rt.LoadError, match="cannot find a plugin named 'absent'") as caught:
        rt.load("absent")
    assert type(caught.value) is rt.LoadError


def test_a_cxx_exception_is_an_error(tmp_path, load):
    (tmp_path / "one.cc").write_text(source(value='std::stoi("x")', extra="#include <string>"))
    with pytest.raises(rt.InternalError, match="stoi"):
        load(rt.build(tmp_path / "one.cc")).value()
    (tmp_path / "two.cc").write_text(source("two", extra="ANYRT_SETUP() { throw 1; }"))
    refused(rt.build(tmp_path / "two.cc"), "no std::exception")


def test_only_a_function_that_takes_the_object_first_is_a_method(load):
    extra = """
        typedef struct { AnyrtObject object; } K;
        ANYRT_CLASS(K, NULL);
        ANYRT_FUNCTION(Object(K), K_new) { return ANYRT_NEW(K, result); }
        ANYRT_FUNCTION(None, K_other, (Any, value)) { return 0; }
        ANYRT_FUNCTION(None, K_method, (Object(K), self)) { return 0; }
    """
    module = load(rt.build(f"{HEAD}{extra}ANYRT_PLUGIN(kinds, K_new);"))
    assert dir(module.K_new()) == ["method"]


def test_a_flag_with_no_meaning_is_refused():
    refused(rt.build(source(extra='ANYRT_DESCRIBE(value, 256, "");')), "as flags, got 0x100")
