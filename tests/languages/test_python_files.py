"""A Python file is a plugin."""

import gc
import multiprocessing
import pickle
import sys
import textwrap
import threading
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from support import Assembler, compile_host, forwarder, r, ret, run, run_python

import pyruntime as rt

OPS = '''
"""Small steps."""
import dataclasses
import pyruntime as rt

@dataclasses.dataclass
class Point:
    x: int

@rt.register("ops.step")
def step(x: int, by: int = 1) -> int:
    """Go on."""
    return x + by

@rt.register("ops.point")
def point(x):
    return Point(x)

@rt.register("ops.fail")
def fail():
    raise KeyError("as it was loaded")
'''


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Whatever a test has loaded from its folder is unloaded afterwards."""
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    for module in rt._module.describe(rt._module.bridge.describe_loaded, bytes(tmp_path)):
        rt.unload(module)


@pytest.fixture
def write(folder):
    def write(name, text, header="import pyruntime as rt\n"):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_text(header + textwrap.dedent(text))
        return path

    return write


@pytest.fixture
def ops(write):
    return rt.load(write("ops.py", OPS, header=""))


def test_it_gives_a_module_of_what_it_registered(ops, folder):
    assert isinstance(ops, rt.Module)
    assert list(ops) == ["fail", "point", "step"]
    assert (ops.__doc__, ops.step.__doc__) == ("Small steps.", "Go on.")
    assert ops.step(1) == ops["step"](0, by=2) == 2
    assert ops.step == rt.get_function("ops.step")
    assert rt.owner("ops.step") == str(folder / "ops.py")
    assert rt.load("ops.py") == ops
    assert "ops" not in sys.modules
    with pytest.raises(TypeError, match=r"ops.step.*argument 1 'x' expects int"):
        ops.step("1")
    with pytest.raises(AttributeError, match="did you mean step"):
        _ = ops.stpe


def test_c_and_bytecode_call_it(ops, demo):
    assert demo.call_named("ops.step", 1) == forwarder("ops.step", 1)(1) == 2


def test_names_need_not_start_with_the_file_s(write):
    names = "my.rms", "a.twin", "b.twin", "bare"
    module = rt.load(write("misc.py", f"for name in {names}: rt.register(name, lambda: 7)"))
    assert list(module) == sorted(names)
    assert module.rms() == module["my.rms"]() == module.bare() == 7
    assert not hasattr(module, "twin")


def test_reload_and_unload(ops, write):
    old = ops.step
    write("ops.py", "rt.register('ops.step', lambda x: -x)")
    new = rt.reload(ops)
    assert (old(1), new.step(1), rt.get_function("ops.step")(1)) == (2, -1, -1)
    assert rt.list_functions("ops.") == ["ops.step"]
    rt.unload(new)
    assert rt.list_functions("ops.") == []
    assert new.step(2) == -2


def test_a_traceback_shows_the_version_that_runs(ops, write):
    write("ops.py", "\n" * 50)
    with pytest.raises(KeyError) as caught:
        ops.fail()
    assert 'raise KeyError("as it' in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("1 / 0", ZeroDivisionError),
        ("def broken(:", SyntaxError),
        ("import no_such_module", ModuleNotFoundError),
        ("raise SystemExit(3)", SystemExit),
        ("rt.register('ops.extra', abs)", ValueError),
    ],
)
def test_a_failure_changes_nothing_and_keeps_its_cause(ops, write, ending, cause):
    path = write("ops.py", f"rt.register('ops.extra', abs)\n{ending}")
    with pytest.raises(rt.LoadError, match=f"cannot load '{path}': .*{cause.__name__}") as caught:
        rt.reload(ops)
    assert type(caught.value.__cause__) is cause
    assert f'"{path}", line 3' in "".join(traceback.format_exception(caught.value))
    assert rt.list_functions("ops.") == ["ops.fail", "ops.point", "ops.step"]
    assert pickle.loads(pickle.dumps(ops.point(1))) == ops.point(1)


def test_an_interrupt_is_not_a_load_error(write):
    with pytest.raises(KeyboardInterrupt):
        rt.load(write("ops.py", "rt.register('ops.f', abs)\nraise KeyboardInterrupt"))
    assert rt.list_functions("ops.") == []


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("x = 1", "registers nothing"),
        ("rt.register('ops.f', abs); rt.register('demo.echo', abs)", "already registered by"),
        ("rt.register('ops.f', abs); rt.register('f', abs)", "both 'f' and 'ops.f'"),
        ("rt.load(__file__)", "loads or depends on itself"),
    ],
)
def test_what_is_no_sound_plugin_is_refused(write, demo, source, problem):
    with pytest.raises(rt.LoadError, match=f"ops.py.*{problem}"):
        rt.load(write("ops.py", source))
    assert rt.list_functions("ops.") == []


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    ],
)
def test_it_is_decoded_as_python_would(folder, encode):
    source = "import pyruntime\npyruntime.register('ops.word', lambda: 'café')"
    (folder / "ops.py").write_bytes(encode(source))
    assert rt.load("ops.py").word() == "café"


def test_the_registry_works_as_usual_while_it_runs(write):
    source = """
        rt.register("ops.one", lambda: 1)
        rt.register("ops.scratch", abs)
        assert rt.owner("ops.one") == __file__
        with rt.override("ops.one", lambda: 2):
            assert rt.get_function("ops.one")() == 2
        assert rt.get_function("ops.one")() == 1
        rt.unregister("ops.scratch")
    """
    assert list(rt.load(write("ops.py", source))) == ["one"]
    assert rt.get_function("ops.one")() == 1


def test_what_it_replaced_comes_back(write, demo):
    module = rt.load(write("ops.py", "rt.register('demo.echo', lambda x: 0, override=True)"))
    assert rt.get_function("demo.echo")(5) == 0
    rt.unload(module)
    assert rt.get_function("demo.echo")(5) == 5


def test_a_module_that_it_imports_keeps_its_own_names(write):
    write("shared_part.py", "rt.register('part.f', abs)")
    write("ops.py", "import shared_part\nrt.register('ops.f', abs)")
    run_python("""
        ops = rt.load("ops.py")
        assert (list(ops), rt.owner("part.f")) == (["f"], "Python")
        open("ops.py", "a").write("\\n# changed")
        rt.reload(ops)
        assert rt.get_function("part.f")(-1) == 1
    """)


def test_other_threads_load_while_it_runs(write):
    write("inner.py", "rt.register('inner.f', abs)")
    source = """
        import threading
        thread = threading.Thread(target=rt.load, args=["inner.py"], daemon=True)
        thread.start()
        thread.join(60)
        assert not thread.is_alive()
        rt.register("ops.f", rt.get_function("inner.f"))
    """
    assert rt.load(write("ops.py", source)).f(-2) == 2


def test_threads_that_load_it_together_run_it_once(write, register):
    runs = []
    register("test.count", lambda: runs.append(threading.get_ident()))
    source = (
        "import time\nrt.get_function('test.count')()\ntime.sleep(0.1)\nrt.register('ops.f', abs)"
    )
    with ThreadPoolExecutor(4) as pool:
        modules = set(pool.map(rt.load, [write("ops.py", source)] * 4))
    assert len(modules) == len(runs) == 1


def test_a_file_that_loads_itself_is_refused_at_once(write, register):
    runs = []
    register("test.count", runs.append)
    write("other.py", "rt.load('ops.py')")
    with pytest.raises(rt.LoadError, match="loads or depends on itself"):
        rt.load(write("ops.py", "rt.get_function('test.count')(1)\nrt.load('other.py')"))
    assert runs == [1]
    assert rt.load(write("ops.py", "rt.register('ops.f', abs)")).f(-1) == 1


def test_files_that_load_each_other_on_two_threads_do_not_deadlock(write):
    for name, other in ("one", "two"), ("two", "one"):
        write(f"{name}.py", f"rt.get_function('test.meet')({name!r})\nrt.load('{other}.py')")
    source = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        started = {"one": threading.Event(), "two": threading.Event()}
        @rt.register("test.meet")
        def meet(name):
            started[name].set()
            for event in started.values():
                event.wait()
        with ThreadPoolExecutor(2) as pool:
            for load in [pool.submit(rt.load, f"{name}.py") for name in started]:
                assert "loads or depends on itself" in str(load.exception())
    """
    run_python(source)


def test_its_own_package_may_load_it(write):
    package = "FACTOR = 3\nplugin = rt.load(__file__.replace('__init__', 'ops'))"
    write("vendor/__init__.py", package)
    write("vendor/ops.py", "from . import FACTOR\nrt.register('ops.f', lambda x: FACTOR * x)")
    run_python("""
        import pickle
        ops = rt.load("vendor/ops.py")
        assert ops == sys.modules["vendor"].plugin
        open("function", "wb").write(pickle.dumps(ops.f))
    """)
    run_python("import pickle; assert pickle.load(open('function', 'rb'))(2) == 6")


def test_its_package_may_lie_in_a_namespace_package(write):
    write("space/vendor/__init__.py", "FACTOR = 3")
    write("space/vendor/ops.py", "from . import FACTOR\nrt.register('ops.f', lambda: FACTOR)")
    run_python("assert rt.load('space/vendor/ops.py').f() == sys.modules['space.vendor'].FACTOR")


def test_its_package_keeps_its_own_names(write):
    write("vendor/__init__.py", "rt.register('vendor.f', abs)")
    write("vendor/ops.py", "rt.register('ops.f', abs)")
    write("outer.py", "rt.load('vendor/ops.py')\nrt.register('outer.f', abs)")
    run_python("""
        assert list(rt.load("outer.py")) == ["f"]
        assert rt.owner("vendor.f") == "Python"
    """)


def test_a_package_that_fails_is_a_load_error(write):
    write("vendor/__init__.py", "1 / 0")
    write("vendor/ops.py", "rt.register('ops.f', abs)")
    stderr = run_python("rt.load('vendor/ops.py')", status=1).stderr
    assert "ops.py': importing its package vendor raised ZeroDivisionError" in stderr


@pytest.mark.parametrize(("name", "remedy"), [("ops.py", "loaded as it is"), ("ops.rs", "cargo")])
def test_build_says_what_to_do_with_another_language(write, name, remedy):
    with pytest.raises(rt.BuildError, match=f"{name}': expected C or .*{remedy}"):
        rt.build(write(name, ""))


def test_nothing_is_left_of_it(write, no_leaks):
    before = set(sys.modules)
    module = rt.load(write("ops.py", OPS, header=""))
    (name,) = {type(module.point(1)).__module__} - before
    rt.unload(module)
    del module
    gc.collect()
    assert name not in sys.modules


def test_it_is_found_by_name_after_the_libraries(write, folder, demo, monkeypatch):
    write("first/ops.py", "rt.register('ops.f', abs)")
    write("first/demo.py", "raise AssertionError")
    (folder / "second").mkdir()
    (folder / "second/demo.so").symlink_to(demo)
    monkeypatch.setenv("ANYRT_PLUGIN_PATH", f"{folder}/first:{folder}/second")
    assert rt.load("ops").f(-1) == 1
    assert rt.load("demo") == demo
    with pytest.raises(rt.LoadError, match=r"first/absent\.py"):
        rt.load("absent")


@pytest.mark.parametrize("target", ["vendor.ops", "vendor:PATH"])
def test_an_entry_point_leads_to_it(write, target):
    write("vendor/__init__.py", "PATH = __file__.replace('__init__', 'ops')\nFACTOR = 3")
    write("vendor/ops.py", "from . import FACTOR\nrt.register('ops.f', lambda x: FACTOR * x)")
    write("vendor-1.dist-info/METADATA", "Name: vendor\nVersion: 1", header="")
    write("vendor-1.dist-info/entry_points.txt", f"[anyrt.plugins]\nops = {target}", header="")
    run_python("""
        assert rt.load("ops").f(2) == 6
        assert rt.owner("ops.f").endswith("vendor/ops.py")
    """)


def test_it_travels_to_workers_by_content(ops, folder):
    through_bytecode = forwarder("ops.step", 1)
    (folder / "ops.py").unlink()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(through_bytecode, 4).result() == 5
        assert list(pool.map(ops.step, [1, 2])) == [2, 3]
        assert pool.submit(ops.point, 3).result() == ops.point(3)


def test_two_files_of_one_name_travel_side_by_side(write, folder):
    first = rt.load(write("a/plugin.py", "rt.register('first.f', lambda: 1)"))
    second = rt.load(write("b/plugin.py", "rt.register('second.f', lambda: 2)"))
    (folder / "both").write_bytes(pickle.dumps((first, second)))
    run_python("""
        import pickle
        pickle.load(open("both", "rb"))
        assert (rt.get_function("first.f")(), rt.get_function("second.f")()) == (1, 2)
    """)


def anyrt(*words, status=0):
    return run(sys.executable, "-m", "pyruntime", *words, status=status).stdout


def test_the_command_runs_it_and_counts_it_as_a_gap(write):
    write("ops.py", OPS, header="")
    a = Assembler()
    a.function("main", ["x"], a.call(1, "ops.step", r(0)), ret(1)).load().save("needy.vmexec")
    assert anyrt("run", "ops.py", "step", "4").strip() == "5"
    assert anyrt("run", "needy.vmexec", "main", "4", "--plugin", "ops.py").strip() == "5"
    report = anyrt("check", "needy.vmexec", "--plugin", "ops.py", status=1)
    assert "ops.step  MISSING: only Python provides it" in report
    assert "is Python source" in anyrt("check", "ops.py", status=1)


def test_inspect_does_not_run_it(write):
    assert "Python plugin" in anyrt("inspect", write("ops.py", "raise AssertionError"))


def test_a_host_with_no_python_says_so(write, folder):
    source = """
        #include <anyrt/anyrt.h>
        #include <stdio.h>
        int main(void) {
          AnyrtModule *module;
          if (anyrt_module_load("ops.py", &module) != 0) puts(anyrt_error_message());
        }
    """
    write("ops.py", OPS)
    host = compile_host(write("host.c", source, header=""), folder / "host")
    assert "cannot load 'ops.py': it is Python source" in run(host).stdout
