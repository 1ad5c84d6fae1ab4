"""Compiling, packaging, reloading and hosting with <anyrt/plugin.hpp>."""

import shutil
import sys

import pytest
from support import TESTS, require, run, run_python
from support.cxx import WARNINGS, cxx_plugin

import pyruntime as rt
from pyruntime._build import LIBRARY_DIR, compile_flags, link_flags

HEADER = "#include <anyrt/plugin.hpp>\n"
STANDARD = (
    HEADER + "ANYRT_DEF_AS(year, [] { return __cplusplus / 100; });\nANYRT_PLUGIN(dated, year);\n"
)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["g++ -std=c++20", "clang++ -std=c++17", "clang++ -std=c++20"])
def test_the_header_compiles_cleanly(compiler):
    program, standard = compiler.split()
    sources = [TESTS / "plugins" / name for name in ("kinds.cc", "shelves.cc")]
    run(require(program), standard, *WARNINGS, *compile_flags(), "-fsyntax-only", *sources)


@pytest.mark.parametrize(
    ("compiler", "flags", "year"),
    [("g++", [], 2017), ("clang++", [], 2017), ("clang++", ["-std=c++20"], 2020)],
)
def test_the_standard_is_new_enough_unless_the_user_names_one(monkeypatch, compiler, flags, year):
    monkeypatch.setenv("CXX", require(compiler))
    module = rt.load(rt.build(STANDARD, flags=flags))
    assert module.year() == year if flags else module.year() >= year
    rt.unload(module)


def test_an_old_standard_is_named_as_the_problem():
    with pytest.raises(rt.BuildError, match=r"needs C\+\+17"):
        rt.build(STANDARD, flags=["-std=c++14"])


def test_cmake_builds_a_package_with_clang(tmp_path):
    (tmp_path / "dated.cc").write_text(STANDARD)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(dated LANGUAGES CXX)\n"
        "find_package(anyrt REQUIRED)\nanyrt_add_package(dated dated.cc)\n"
    )
    cmake = require("cmake")
    options = f"-Danyrt_DIR={LIBRARY_DIR}/cmake/anyrt", f"-DPython_EXECUTABLE={sys.executable}"
    run(cmake, "-B", "build", *options, cwd=tmp_path, env={"CXX": require("clang++")})
    run(cmake, "--build", "build", cwd=tmp_path)
    done = run_python("import dated; print(dated.year())", cwd=tmp_path / "build" / "dated_package")
    assert int(done.stdout) >= 2017


MISTAKES = {
    'int a(int, int); ANYRT_DEF(a, "x");': "a: give one label for each parameter",
    'int b(); ANYRT_DEF(b, "x");': "b: give one label for each parameter",
    'int c(int, int); ANYRT_DEF(c, "x", "x");': "c: a label is a new name",
    'int d(int); ANYRT_DEF(d, "x: int");': "d: a label is a new name",
    'int e(int); ANYRT_DEF(e, "x", "*");': "e: a label is a new name",
    'int f(int, int); ANYRT_DEF(f, "x = 1", "y");': "f: parameters with a default must come last",
    'int g(long double); ANYRT_DEF(g, "x");': "anyrt cannot convert this type",
    'int h(std::vector<int> &); ANYRT_DEF(h, "x");': "would not see writes to this reference",
    'int i(std::function<void(int &)>); ANYRT_DEF(i, "x");': "a callback gets a copy",
    'int j(std::function<const char *()>); ANYRT_DEF(j, "x");': "this type would dangle here",
    "anyrt::DenseView<float> k(); ANYRT_DEF(k);": "a view owns no memory",
    "struct L { const char *x; }; ANYRT_DEF_CLASS(L); ANYRT_DEF_FIELD(L, x);": "field would dangle",
    "struct M { AnyrtObject object; }; ANYRT_CLASS(M, NULL); M m(); ANYRT_DEF(m);": "or returned",
    "enum class N : uint64_t { X = ~0ul }; ANYRT_DEF_ENUM(N, X);": "must fit an int64_t",
}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_mistake_is_a_clear_compile_error(compiler):
    command = require(compiler), "-std=c++17", *compile_flags(), "-fsyntax-only", "-xc++", "-"
    done = run(*command, input=HEADER + "\n".join(MISTAKES), status=1)
    errors = [line for line in done.stderr.splitlines() if "error:" in line]
    assert [message for message in MISTAKES.values() if message not in "\n".join(errors)] == []
    assert len(errors) == len(MISTAKES) + 1  # the reference in h also fails to bind


def test_plugin_h_alone_still_gives_an_internal_error(tmp_path):
    source = tmp_path / "released.cc"
    source.write_text(
        "#include <anyrt/plugin.h>\n#include <stdexcept>\n"
        'ANYRT_FUNCTION(None, f) { throw std::out_of_range("far"); }\nANYRT_PLUGIN(released, f);\n'
    )
    module = rt.load(rt.build(source))
    with pytest.raises(rt.InternalError, match="far"):
        module.f()
    rt.unload(module)


def test_a_package_is_written_without_running_the_plugin(tmp_path):
    (tmp_path / "words.cc").write_text(
        HEADER
        + """
        #include <cstdlib>
        static int loaded = std::getenv("NO_LOADING") ? (std::abort(), 0) : 1;
        struct Tally { int total; };
        ANYRT_DEF_CLASS(Tally);
        ANYRT_DEF_INIT(Tally, (int), "total = 3");
        ANYRT_DEF_FIELD(Tally, total);
        std::map<std::string, int> count(const std::vector<std::string> &words,
                                         std::optional<size_t> shortest) {
          return {{words.at(shortest.value_or(0)), loaded}};
        }
        ANYRT_DEF(count, "words", "shortest");
        ANYRT_PLUGIN(words, count);
        """
    )
    anyrt = sys.executable, "-m", "pyruntime"
    run(*anyrt, "build", "words.cc", "--package", ".", cwd=tmp_path, env={"NO_LOADING": 1})
    stubs = (tmp_path / "words" / "__init__.pyi").read_text()
    assert "shortest: int | None = None) -> dict[str, int]" in stubs
    assert "def __init__(self, total: int = 3)" in stubs
    done = run_python("import words; print(words.count(['a']), words.Tally().total)", cwd=tmp_path)
    assert done.stdout == "{'a': 1} 3\n"


VERSIONED = (
    HEADER
    + """
struct Item {
  static inline int made = 100 * VERSION;
  std::array<int, VERSION> parts{};
  int serial = ++made;
};
ANYRT_DEF_CLASS(Item);
ANYRT_DEF_INIT(Item, ());
int serial(const Item &item) { return item.serial; }
ANYRT_DEF(serial, "item");
ANYRT_DEF_AS(parts, [](std::function<Item()> source) { return source().parts; }, "source");
"""
)


def versioned(name, version):
    source = f"{VERSIONED}ANYRT_PLUGIN({name}, serial, parts);"
    return rt.build(source, flags=["-O0", f"-DVERSION={version}"])


def test_reloads_and_namesakes_keep_their_own_code_and_classes(tmp_path):
    path = shutil.copy(versioned("left", 1), tmp_path / "libleft.so")
    left, right = rt.load(path), rt.load(versioned("right", 2))
    old, old_serial = left.Item(), left.serial
    assert (left.serial(old), right.serial(right.Item())) == (101, 201)
    with pytest.raises(TypeError, match=r"got left\.Item"):
        right.serial(old)
    with pytest.raises(TypeError, match=r"got left\.Item"):
        right.parts(lambda: old)

    shutil.copy(versioned("left", 3), path)
    left = rt.reload(left)
    assert (left.serial(left.Item()), left.parts(left.Item)) == (301, (0, 0, 0))
    assert old_serial(old) == 101
    with pytest.raises(TypeError, match="another version"):
        left.serial(old)
    rt.unload(left)
    rt.unload(right)


def test_a_class_and_a_long_enum_may_be_declared_in_a_header(tmp_path):
    members = ", ".join(f"M{i}" for i in range(256))
    (tmp_path / "shared.hpp").write_text(
        f"{HEADER}enum class Many {{ {members} }};\nANYRT_DEF_ENUM(Many, {members});\n"
        "struct Holder { Many held; };\nANYRT_DEF_CLASS(Holder);\n"
    )
    (tmp_path / "a.cc").write_text('#include "shared.hpp"\nANYRT_DEF_INIT(Holder, (Many), "held");')
    (tmp_path / "b.cc").write_text(
        '#include "shared.hpp"\nANYRT_DEF_FIELD(Holder, held);\nANYRT_PLUGIN(split);'
    )
    split = rt.load(rt.build(tmp_path / "a.cc", tmp_path / "b.cc", flags=["-O0", *WARNINGS]))
    assert split.Holder(255).held is split.Many.M255
    rt.unload(split)


def test_a_host_loads_and_calls(tmp_path):
    source, host = TESTS / "c" / "cxx_host.cc", tmp_path / "host"
    run("c++", "-std=c++17", *WARNINGS, *compile_flags(), source, "-o", host, *link_flags())
    assert run(host, cxx_plugin("kinds"), cxx_plugin("shelves")).stdout.splitlines() == [
        *("be=2 not=1 or=1 to=2 1", "9", "9", "6", "bottom 2"),
        *("IndexError", "TypeError", "TypeError", "NotInModuleError", "LoadError", "ValueError"),
        *("TypeError", "AttributeError", "ValueError", "NotInRegistryError", "9"),
    ]
