"""Pickling, workers, and the start and end of the interpreter."""

import copy
import functools
import math
import pickle
import shutil
import sys

import ml_dtypes
import models
import numpy as np
import pytest
from support import plugin, run, run_python

import pyruntime as rt


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


def test_values_pickle(demo):
    for value in (
        rt.Shape([2]),
        rt.DataType("int8"),
        rt.Device("cuda:1"),
        demo.echo([1, ["a"]]),
        demo.echo({1: {"a": b""}}),
    ):
        assert (type(round_trip(value)), round_trip(value)) == (type(value), value)
        assert copy.deepcopy(value) == value


@pytest.mark.parametrize(
    "source",
    [
        np.arange(6).reshape(2, 3).T,
        np.zeros((0, 2)),
        np.float32(2)[...],
        np.ones(2, ml_dtypes.bfloat16),
        np.broadcast_to(1, 3),
    ],
)
def test_a_tensor_pickles_with_its_dtype_and_its_read_only_flag(no_leaks, source):
    back = round_trip(rt.Tensor(source))
    np.testing.assert_array_equal(back.numpy(), source, strict=True)
    assert back.readonly != source.flags.writeable


def test_every_kind_of_function_pickles(demo, register):
    closure = rt.get_function("vm.builtin.make_closure")(demo.scale, 3)
    assert round_trip(demo.scale)(2, 2) == 4
    assert round_trip(closure)(2) == 6
    assert round_trip(rt.get_function("vm.builtin.copy"))(1) == 1
    assert round_trip(register("my.root", functools.partial(math.pow, 2)))(3) == 8
    assert round_trip(demo) == demo
    with pytest.raises(TypeError, match=r"cannot pickle a demo\.Counter"):
        pickle.dumps(demo.counter())
    with pytest.raises(pickle.PicklingError, match=r"demo\.Counter\.add"):
        pickle.dumps(demo.counter().add)


def test_exceptions_pickle():
    back = round_trip(rt.LinkError("text", ["a", "b"]))
    assert (type(back), str(back), back.missing) == (rt.LinkError, "text", ["a", "b"])
    for kind in (
        rt.LoadError,
        rt.BuildError,
        rt.NotInRegistryError,
        rt.NotInExecutableError,
        rt.CancelledError,
    ):
        assert (type(round_trip(kind("a\nb"))), str(round_trip(kind("a\nb")))) == (kind, "a\nb")


def test_a_replaced_file_still_pickles_and_an_overwritten_one_says_so(tmp_path):
    first, second = (
        shutil.copyfile(models.compiled("tiny_rnn"), tmp_path / name) for name in ("a.so", "b.so")
    )
    replaced, overwritten = rt.load(first), rt.load(second)
    first.unlink()
    shutil.copyfile(models.compiled("tiny_rnn_native"), second)
    assert round_trip(replaced) == replaced
    with pytest.raises(pickle.PicklingError, match="overwritten after it was loaded"):
        pickle.dumps(overwritten)


WORKERS = """
import concurrent.futures, multiprocessing, os, sys
import numpy as np
import pyruntime as rt

def task(vm, plugin, x):
    state, _ = vm["main"](x, x)
    return state, plugin.scale(2, 3), (os.getpid(), hash(vm), hash(plugin))

if __name__ == "__main__":
    method, model_path, plugin_path = sys.argv[1:]
    vm, plugin = rt.VirtualMachine(rt.load(model_path)), rt.load(plugin_path)
    os.remove(model_path), os.remove(plugin_path)
    x = np.ones((2, 16), "f")
    context = multiprocessing.get_context(method)
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        states, products, places = zip(*pool.map(task, [vm] * 4, [plugin] * 4, [x] * 4))
        direct = pool.submit(vm["main"], x, x).result()[0]
        error = pool.submit(rt.get_function, "absent").exception()
    with context.Pool(1) as pool:
        print(pool.starmap(plugin.scale, [(1, 2), (3, 4)]))
    for state in (*states, direct):
        np.testing.assert_array_equal(state, vm["main"](x, x)[0])
    print(set(products), len(set(places)), type(error).__name__)
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_needs_no_file_and_loads_each_once(tmp_path, method):
    (tmp_path / "main.py").write_text(WORKERS)
    files = [shutil.copy(path, tmp_path) for path in (models.compiled("tiny_rnn"), plugin("demo"))]
    output = run(sys.executable, tmp_path / "main.py", method, *files).stdout
    assert output == "[2.0, 12.0]\n{6.0} 1 NotInRegistryError\n"


@pytest.mark.parametrize("attempt", range(4))
def test_the_interpreter_exits_cleanly_with_everything_alive(attempt):
    script = """
        import threading, time
        demo = rt.load(sys.argv[1])
        rt.register("live", lambda: np.ones(3))
        held = demo.echo([np.ones(3), lambda: 0, object()]), demo.counter(0, lambda: [1])
        called = threading.Event()
        for _ in range(3):
            demo.start_calling(lambda: called.set() or np.ones(3))
        threading.Thread(target=demo.call, args=(time.sleep, 0.05), daemon=True).start()
        called.wait()
    """
    assert run_python(script, plugin("demo")).stderr == ""


REPORTING = """
#include <anyrt/plugin.h>
struct Report {
  AnyrtFunction *done;
  ~Report() {
    AnyrtAny result;
    if (anyrt_function_call(done, nullptr, 0, &result) == 0) anyrt_any_release(&result);
  }
};
ANYRT_FUNCTION(None, work, (Function, done)) {
  Report report{done};
  return 0;
}
ANYRT_PLUGIN(reporting, work);
"""


@pytest.mark.slow
@pytest.mark.parametrize("callback", ["time.sleep(0.001)", "work(lambda: time.sleep(0.001))"])
def test_the_interpreter_exits_cleanly_while_a_cxx_destructor_calls_it(tmp_path, callback):
    (tmp_path / "reporting.cc").write_text(REPORTING)
    script = f"""
        import threading, time
        work = rt.load(sys.argv[1]).work
        def serve():
            while True:
                work(lambda: {callback})
        for _ in range(4):
            threading.Thread(target=serve, daemon=True).start()
        time.sleep(0.05)
    """
    for _ in range(3):
        assert run_python(script, rt.build(tmp_path / "reporting.cc")).stderr == ""


def test_importing_pulls_in_neither_numpy_nor_torch():
    script = "import pyruntime as rt, sys; rt.load(sys.argv[1]).scale(1, 2); print(*sys.modules)"
    imported = run(sys.executable, "-c", script, plugin("demo")).stdout.split()
    assert "pyruntime" in imported
    assert not {"numpy", "torch"} & set(imported)


def test_forking_is_safe_while_native_threads_call_python():
    script = """
        import os, signal, time
        demo = rt.load(sys.argv[1])
        for _ in range(2):
            demo.start_calling(lambda: 1)
        for _ in range(150):
            child, deadline = os.fork() or os._exit(0), time.time() + 10
            while not os.waitpid(child, os.WNOHANG)[0]:
                if time.time() > deadline:
                    os.kill(child, signal.SIGKILL)
                    sys.exit("a child hung")
                time.sleep(0.001)
    """
    run_python(script, plugin("demo"))


def test_a_signal_handler_cannot_take_a_pending_error():
    script = """
        import contextlib, signal
        demo = rt.load(sys.argv[1])

        def miss(*_):
            with contextlib.suppress(KeyError):
                demo["absent"]

        signal.signal(signal.SIGALRM, miss)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        for _ in range(20_000):
            miss()
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    run_python(script, plugin("demo"))


def test_a_pickle_does_not_hold_off_tear_down(register):
    events = []
    register("test.event", lambda what, _: events.append(what))
    module = round_trip(rt.load(plugin("life", "-DVERSION=3")))
    rt.unload(module)
    del module
    assert events == ["set up", "torn down"]


def test_a_fork_works_after_the_package_is_reloaded():
    script = """
        import importlib, os
        importlib.reload(rt)
        child = os.fork()
        if child == 0:
            os._exit(rt.get_function("vm.builtin.copy")(3))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_python(script, timeout=60).stdout == "3\n"


def test_a_second_import_is_refused_and_the_first_keeps_working():
    script = """
        for name in [name for name in sys.modules if name.startswith("pyruntime")]:
            del sys.modules[name]
        try:
            import pyruntime
        except ImportError as error:
            print(error)
        assert type(rt.get_function("vm.builtin.make_tuple")(1)) is rt.Array
    """
    assert "only once in a process" in run_python(script).stdout
