"""`anyrt build --package`, and the module and the stubs that it gives."""

import pickle
import pydoc
import re
import sys
import types

import pytest
from support import TESTS, plugin, run, run_python

import pyruntime as rt


def package(source, folder, status=0):
    return run(
        sys.executable, "-m", "pyruntime", "build", source, "--package", folder, status=status
    )


def test_it_is_an_exact_module_of_builtins(imported):
    function = imported.total_of
    assert type(imported) is types.ModuleType and type(function) is types.BuiltinFunctionType
    assert repr(function) == "<built-in function total_of>"
    assert (function.__module__, function.__qualname__) == ("tally", "total_of")
    for thing in (function, imported.Counter, imported.Counter.add, imported.Full, imported.Color):
        assert pickle.loads(pickle.dumps(thing)) is thing
    assert pickle.loads(pickle.dumps(imported.Counter.full))().total == 100
    assert len(pickle.dumps(imported.Counter())) < 200


def test_both_ways_in_share_objects_and_the_registry(imported):
    loaded = rt.load(imported.__plugin__)
    assert type(loaded) is rt.Module and type(loaded.total_of) is rt.Function
    assert loaded.Counter is imported.Counter
    assert rt.get_function("tally.total_of")(imported.Counter(3)) == 3
    assert imported.echo(imported.total_of) == loaded.total_of  # native code gets it unwrapped
    assert (
        rt.load(rt.build(TESTS / "plugins" / "tally.c", flags=["-Wall", "-Wextra", "-Werror"]))
        == loaded
    )
    with pytest.raises(rt.LoadError, match="already registered"):
        rt.load(plugin("tally", "-DVERSION=2"))


def test_a_loaded_modules_attributes_can_be_patched(imported):
    loaded = rt.load(imported.__plugin__)
    names = vars(loaded)
    for _ in range(2):
        assert loaded.halve(4) == 2
    names["halve"] = str
    assert loaded.halve(4) == "4"
    del loaded.halve
    assert loaded.halve(4) == 2
    with pytest.raises(AttributeError, match="did you mean halve"):
        loaded.halv  # noqa: B018


def test_help_shows_all_of_it(imported):
    shown = pydoc.plain(pydoc.render_doc(imported))
    for part in (
        "A second paragraph.",
        "class Full(builtins.OverflowError)",
        "Counter(start: int = 0, *, open: bool = True)",
        "add(self, by: int = 1) -> int",
        "Adds to the count.",
        "The count so far.",
        "full() -> Object[tally.Counter]",
        "GREEN = <Color.GREEN: 5>",
        "keywords(a, *, from_, c=3)",
        "halve(x: int) -> int | None",
        "MOST = 100",
    ):
        assert part in shown


@pytest.mark.slow
def test_stubtest_agrees(packages):
    run(sys.executable, "-m", "mypy.stubtest", "tally", cwd=packages)


USES = """
import numpy as np
import tally

class Sub(tally.Counter):
    def twice(self) -> int:
        return 2 * self.total

with Sub(start=1, open=False) as counter:
    counter.left = counter.twice() + counter.add() + tally.total_of(counter) + tally.MOST
one, two, three = tally.keywords(1, from_=2)
numbers: list[int] = [n for n in reversed(tally.Digits())] + [one]
tally.checksum(np.ones(3), tally.checksum(b"a") + tally.fill(bytearray(1), 0))
color: tally.Color = tally.shade(tally.Color.RED)
error: OverflowError = tally.VeryFull()

tally.Counter("1")  # wrong
tally.Counter(1, False)  # wrong
tally.Countdown()  # wrong
counter.version = 2  # wrong
counter.total = "2"  # wrong
counter.totl  # wrong
tally.total_of(tally.Box())  # wrong
tally.checksum("text")  # wrong
tally.fill(b"read-only", 0)  # wrong
tally.halve(2) + 1  # wrong
tally.shade("RED")  # wrong
tally.MOST = 1  # wrong
text: str = three  # wrong
"""


def test_mypy_accepts_right_uses_and_rejects_wrong_ones(packages):
    (packages / "uses.py").write_text(USES)
    report = run(sys.executable, "-m", "mypy", "--strict", "uses.py", cwd=packages, status=1).stdout
    wrong = {f"uses.py:{n}" for n, line in enumerate(USES.splitlines(), 1) if "# wrong" in line}
    assert set(re.findall(r"^(\S+): error", report, re.M)) == wrong


AWKWARD = r"""#include <anyrt/plugin.h>
#include <math.h>
#include <stdlib.h>
__attribute__((constructor)) static void tell(void) { if (!getenv("MAY_RUN")) abort(); }
typedef struct K { AnyrtObject object; int64_t property; } K;
ANYRT_CLASS(K, NULL);
ANYRT_FIELD(K, Int, property);
ANYRT_METHOD(K, Bytes, bytes, (String, str, "\"'\\\n\u00e9")) { return 0; }
ANYRT_METHOD(K, Bytes, import) { return 0; }
ANYRT_FUNCTION(List, list, (Float, lambda, INFINITY), (DType, type, "int8")) {
  return anyrt_array_new(0, result);
}
ANYRT_DOC(list, "\"\"\"\nraise SystemExit \\ %s {x} \r\x01\xff\"");
ANYRT_PACKED_FUNCTION(def, "(*rest: int) -> None") { return 0; }
ANYRT_PACKED_FUNCTION(rest, "(int, (x: int) -> str, *rest: int) -> Shape") { return 0; }
enum { name, None };
ANYRT_ENUM(E, name, None);
ANYRT_EXCEPTION(OSError, "OSError");
ANYRT_PLUGIN(awkward, list, def, rest);
"""


@pytest.mark.slow
def test_awkward_names_and_texts_stay_what_they_are(tmp_path):
    (tmp_path / "awkward.c").write_text(AWKWARD)
    package(tmp_path / "awkward.c", tmp_path)  # it would abort if it were run
    options = {"cwd": tmp_path, "env": {"MAY_RUN": 1}}
    run(sys.executable, "-m", "mypy.stubtest", "awkward", **options)
    run(sys.executable, "-m", "mypy", "--strict", "awkward", **options)
    script = "import awkward as a; print(a.list(lambda_=1), a.def_(1), a.OSError.__base__)"
    assert run_python(script, **options).stdout == "[] None <class 'OSError'>\n"


def test_a_package_inside_another_and_its_reload(tmp_path):
    (tmp_path / "outer").mkdir()
    package(plugin("tally"), tmp_path / "outer")
    script = """
        import importlib, pickle, subprocess
        from outer import tally
        print(tally.Counter, pickle.loads(pickle.dumps(tally.Counter(4))))
        command = [sys.executable, "-m", "pyruntime", "build", sys.argv[1], "--package", "outer"]
        subprocess.run(command, check=True, capture_output=True)
        print(tally.Counter().version, importlib.reload(tally).Counter().version)
    """
    done = run_python(script, plugin("tally", "-DVERSION=2"), cwd=tmp_path)
    assert done.stdout == "<class 'outer.tally.Counter'> Counter(4)\n1 2\n"


def test_a_users_own_package_is_left_alone(tmp_path):
    init = tmp_path / "tally" / "__init__.py"
    init.parent.mkdir()
    init.write_text("mine = 1\n")
    assert "is not anyrt's to replace" in package(plugin("tally"), tmp_path, status=1).stderr
    assert (list(init.parent.iterdir()), init.read_text()) == ([init], "mine = 1\n")


@pytest.mark.parametrize(
    ("source", "message"),
    [("int x;", "has no ANYRT_PLUGIN"), ("ANYRT_PLUGIN(import);", "cannot import that name")],
)
def test_what_cannot_be_a_package_is_refused(source, message, tmp_path):
    library = rt.build(f"#include <anyrt/plugin.h>\n{source}")
    assert message in package(library, tmp_path, status=1).stderr
    assert list(tmp_path.iterdir()) == []


def test_cmake_writes_the_same_package(tmp_path):
    found = run(sys.executable, "-m", "pyruntime", "config", "--cmake-dir").stdout.strip()
    options = f"-Danyrt_DIR={found}", f"-DPython_EXECUTABLE={sys.executable}", "-GNinja"
    run("cmake", "-S", TESTS.parent / "examples" / "wheel", "-B", tmp_path / "build", *options)
    run("cmake", "--build", tmp_path / "build")
    run("cmake", "--install", tmp_path / "build", "--prefix", tmp_path)
    done = run_python("import greeter; print(greeter.greet())", cwd=tmp_path)
    assert done.stdout == "Hello, world!\n"


def test_inspect_lists_the_declarations(packages):
    [library] = packages.glob("tally/*.so")
    shown = run(sys.executable, "-m", "pyruntime", "inspect", library).stdout
    for part in ("tally.Counter.add(", "constant MOST: 100", "exception VeryFull: tally.Full"):
        assert part in shown
