"""Threads that load and reload, and that meet something for the first time together."""

import contextlib
import gc
import itertools
import shutil
import sys
import sysconfig

import pytest
from support import TESTS, plugin, run, run_python
from support.threads import on_each_thread, together, while_repeating

import pyruntime as rt
from pyruntime._packaging import write_package

free_threaded = pytest.mark.skipif(
    not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL"
)


@free_threaded
def test_importing_leaves_the_gil_off(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHON_GIL", raising=False)  # which would keep it off whatever we declare
    write_package(plugin("tally"), tmp_path)
    source = (
        "import sys, tally, pyruntime.adapters, pyruntime._adapters\n"
        "print(tally.Counter(2).add(), sys._is_gil_enabled())"
    )
    assert run(sys.executable, "-Werror", "-c", source, cwd=tmp_path).stdout == "3 False\n"


@pytest.mark.parametrize("_attempt", range(3))
def test_all_threads_meet_each_lazy_thing_at_once(_attempt):
    source = """
        import ctypes, inspect, pickle
        from support.threads import on_each_thread

        def agreed(get):
            first, *others = on_each_thread(get)
            assert all(other is first for other in others)
            return first

        demo = on_each_thread(lambda _: rt.load(sys.argv[1]))[0]
        tally = rt.load(sys.argv[2])
        array = np.arange(4.0)
        assert set(on_each_thread(lambda _: demo.address(array))) == {array.ctypes.data}
        assert agreed(lambda _: tally.shade()) is tally.Color.GREEN
        assert agreed(lambda _: type(tally.Counter.full())) is tally.Counter
        assert agreed(lambda _: tally.VeryFull).__base__ is tally.Full
        assert "times" in agreed(lambda _: inspect.signature(demo.scale)).parameters
        assert on_each_thread(lambda n: pickle.loads(pickle.dumps(demo.scale))(1.0, n))[3] == 3

        def call_a_c_function(number):
            labs = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_long)(("labs", ctypes.CDLL(None)))
            rt.register(f"labs{number}", labs)
            return demo.call_named(f"labs{number}", -number)

        print(on_each_thread(call_a_c_function))
    """
    done = run_python(source, plugin("demo"), plugin("tally"), env={"PYTHONPATH": TESTS})
    assert (done.stdout, done.stderr) == ("[0, 1, 2, 3]\n", "")


def test_a_plugin_with_classes_is_reloaded_while_threads_use_it(tmp_path):
    versions = [
        shutil.copy(plugin("tally", f"-DVERSION={n}"), tmp_path / f"{n}.so") for n in (1, 2)
    ]
    turns = itertools.cycle(reversed(versions))
    current = [rt.load(versions[0])]
    full = current[0].Full
    reloads = []

    def reload():
        current[0] = rt.reload(current[0], next(turns))
        reloads.append(gc.collect())

    def work(number):
        seen = set()
        while len(reloads) < 20 or len(seen) < 2:
            tally = current[0]
            counter = tally.Counter(number)
            assert counter.add(2) == tally.total_of(counter) == number + 2
            assert tally.shade() is tally.Color.GREEN
            assert rt.get_function("tally.echo")(counter) is counter
            with pytest.raises(full):
                counter.add(200)
            seen.add(counter.version)
        return seen

    try:
        assert while_repeating(reload, work) == [{1, 2}] * 4
    finally:
        rt.unload(current[0])


def test_threads_load_and_unload_plugins_of_their_own(tmp_path):
    def work(number):
        file = tmp_path / f"own{number}.py"
        for version in range(40):
            body = f"import pyruntime as rt\nrt.register('own{number}.get', lambda: {version})\n"
            file.write_text(body)
            loaded = rt.load(file)
            assert loaded.get() == rt.get_function(f"own{number}.get")() == version
        rt.unload(loaded)

    on_each_thread(work)
    assert rt.list_functions("own") == []


def test_a_plugin_that_threads_have_shared_is_torn_down():
    """Without a GIL, such a plugin's handles are left to the collector."""
    source = '''
        import gc
        from support.threads import on_each_thread

        plugin = rt.load(rt.build("""
            #include <anyrt/plugin.h>
            #include <unistd.h>
            ANYRT_FUNCTION(Int, one) { *result = 1; return 0; }
            ANYRT_TEARDOWN() { if (write(1, "torn down, ", 11) != 11) _exit(1); }
            ANYRT_PLUGIN(shared, one);
        """))
        assert on_each_thread(lambda _: sum(plugin.one() for _ in range(5000))) == [5000] * 4
        rt.unload(plugin)
        del plugin
        gc.collect()
        print("collected")
    '''
    assert run_python(source, env={"PYTHONPATH": TESTS}).stdout == "torn down, collected\n"


@pytest.mark.parametrize("fails", [False, True])
def test_a_version_that_is_loading_is_hidden_from_other_threads(fails, register, tmp_path):
    source = """
        #include <anyrt/plugin.h>
        typedef struct { AnyrtObject object; } Box;
        ANYRT_CLASS(Box, NULL);
        ANYRT_STATIC_METHOD(Box, Int, version) { *result = VERSION; return 0; }
        ANYRT_EXCEPTION(Late, BASE);
        ANYRT_FUNCTION(Int, fail) { return anyrt_raise("NAME.Late", "too late"); }
        ANYRT_SETUP() {
          AnyrtFunction *meanwhile;
          AnyrtAny nothing;
          ANYRT_TRY(anyrt_registry_get("test.meanwhile", &meanwhile));
          int status = anyrt_function_call(meanwhile, NULL, 0, &nothing);
          anyrt_release(meanwhile);
          return status;
        }
        ANYRT_PLUGIN(NAME, fail);
    """
    name = f"hidden_{fails}"

    def build(version, base):
        defines = f'#define VERSION {version}\n#define BASE "{base}"\n'
        return shutil.copy(rt.build(defines + source.replace("NAME", name)), tmp_path / base)

    def version():
        return rt.get_class(f"{name}.Box").version()

    def look_from_another_thread():
        with pytest.raises(KeyError, match="too late"):
            current.fail()
        return version()

    def meanwhile():
        seen.extend([version(), *together(look_from_another_thread)])
        if fails:
            raise ValueError("no luck")

    seen = []
    register("test.meanwhile", lambda: None)
    current = rt.load(build(1, "KeyError"))
    register("test.meanwhile", meanwhile, override=True)
    try:
        with pytest.raises(rt.LoadError, match="no luck") if fails else contextlib.nullcontext():
            current = rt.reload(current, build(2, "OSError"))
        assert seen == [2, 1]
        assert together(version) == [1 if fails else 2]
    finally:
        rt.unload(current)


def test_a_thread_of_the_set_up_finds_the_classes_of_its_own_version(tmp_path):
    source = """
        #include <anyrt/plugin.h>
        #include <pthread.h>
        typedef struct { AnyrtObject object; } Box;
        ANYRT_CLASS(Box, NULL);
        ANYRT_STATIC_METHOD(Box, Int, version) { *result = VERSION; return 0; }
        static AnyrtAny found;
        static void *look(void *unused) {
          AnyrtFunction *version;
          if (anyrt_class_get("own_classes.Box", "version", &version) != 0) return unused;
          anyrt_function_call(version, NULL, 0, &found);
          anyrt_release(version);
          return unused;
        }
        ANYRT_SETUP() {
          pthread_t thread;
          pthread_create(&thread, NULL, look, NULL);
          return pthread_join(thread, NULL);
        }
        ANYRT_FUNCTION(Any, seen) { *result = found; return 0; }
        ANYRT_PLUGIN(own_classes, seen);
    """
    first, second = (
        shutil.copy(rt.build(f"#define VERSION {version}\n{source}"), tmp_path / f"{version}.so")
        for version in (1, 2)
    )
    current = rt.load(first)
    try:
        assert current.seen() == 1
        current = rt.reload(current, second)
        assert current.seen() == 2
    finally:
        rt.unload(current)
