"""What adapters import, which functions they take, how long they hold those, and their travels."""

import gc
import os
import pickle
import sys
import weakref
from functools import partial

import numpy as np
import pytest
from support import ROOT, SANITIZED, plugin, run, run_python, slow
from support.adapters import assert_close, rms

import pyruntime as rt
from pyruntime.adapters import to_ctypes, to_torch, to_ufunc

NORM = ROOT / "examples" / "adapters" / "norm.c"
VERSIONED = """
#include <anyrt/plugin.h>
#include <stdlib.h>
ANYRT_FUNCTION(Int, add_version, (Int, x)) { *result = x + VERSION; return 0; }
ANYRT_TEARDOWN() { if (VERSION == 1) setenv("ADAPTED_IS_GONE", "yes", 1); }
ANYRT_PLUGIN(adapted, add_version);
"""


def needs_torch():
    if not os.environ.get("CI"):
        pytest.importorskip("torch")


def test_a_framework_is_imported_only_by_its_adapter():
    source = """
        import sys, pyruntime
        assert not {"pyruntime.adapters", "pyruntime._adapters"} & sys.modules.keys()
        from pyruntime.adapters import to_ctypes, to_ufunc
        heavy = {"numpy", "torch", "jax", "numba", "scipy", "pyruntime._adapters"}
        print(sorted(heavy & sys.modules.keys()))
        def double(x: int) -> int: return 2 * x
        to_ufunc(double), to_ctypes(double)
        print(sorted(heavy & sys.modules.keys()))
    """
    script = "if True:" + source
    assert run(sys.executable, "-c", script).stdout == "[]\n['numpy', 'pyruntime._adapters']\n"


@pytest.mark.parametrize("adapt", ["to_ufunc", "to_ctypes", slow("to_jax"), slow("to_torch")])
def test_an_adapter_outlives_a_reload_and_an_unload(adapt, tmp_path):
    if adapt == "to_torch":
        needs_torch()
    (tmp_path / "adapted.c").write_text(VERSIONED)
    first, second = (rt.build(tmp_path / "adapted.c", flags=[f"-DVERSION={v}"]) for v in (1, 2))
    source = """
        import ctypes, gc, os, shutil, pyruntime.adapters
        adapt, path = getattr(pyruntime.adapters, sys.argv[1]), sys.argv[2]
        is_gone = lambda: (gc.collect(), bool(ctypes.CDLL(None).getenv(b"ADAPTED_IS_GONE")))[1]
        plugin = rt.load(shutil.copy(sys.argv[3], path))
        old = adapt(plugin.add_version)
        os.remove(path)
        shutil.copy(sys.argv[4], path)
        plugin = rt.reload(plugin)
        new = adapt(plugin.add_version)
        rt.unload(plugin)
        del plugin
        print(is_gone(), int(old(10)), int(new(10)))
        del old
        print(is_gone())
    """
    done = run_python(source, adapt, tmp_path / "adapted.so", first, second)
    assert done.stdout == f"False 11 12\n{adapt in ('to_ufunc', 'to_ctypes')}\n"


@pytest.mark.parametrize("adapt", [to_ufunc, to_ctypes])
def test_a_function_and_its_fixed_values_live_as_long_as_the_adapter(adapt, no_leaks):
    class Offset:
        amount = 5

    def add(x: int, offset: object) -> int:
        return x + offset.amount

    offset = Offset()
    adapter = adapt(partial(add, offset=offset))
    held = weakref.ref(add), weakref.ref(offset)
    del add, offset
    gc.collect()
    assert adapter(1) == 6
    del adapter
    gc.collect()
    assert [reference() for reference in held] == [None, None]


def test_the_builtins_of_a_package_are_called_natively(tmp_path):
    run(sys.executable, "-m", "pyruntime", "build", NORM, "--package", tmp_path)
    source = """
        import functools, pickle, norm
        from pyruntime.adapters import to_ufunc
        ufunc = pickle.loads(pickle.dumps(to_ufunc(functools.partial(norm.rms32, eps=3))))
        print(ufunc.signature, ufunc(np.ones(2, "float32")))
    """
    assert run_python(source, cwd=tmp_path).stdout == "(n)->(n) [0.5 0.5]\n"


def test_a_method_of_a_plugins_object():
    tally = rt.load(plugin("tally"))
    counter = tally.Counter()
    add = to_ufunc(counter.add)
    assert (add.__name__, add([1, 2, 3]).tolist()) == ("add_", [1, 3, 6])
    rt.unload(tally)


@pytest.mark.slow
@pytest.mark.skipif(SANITIZED, reason="each worker would take long to import the frameworks")
def test_workers_make_their_own():
    source = """
        import multiprocessing, operator, dask.array as da
        from concurrent.futures import ProcessPoolExecutor
        from pyruntime.adapters import to_jax, to_ufunc
        norm, x = rt.load(sys.argv[1]), np.ones((2, 2), "float32")
        ufunc = to_ufunc(norm.rms32)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(pool.submit(ufunc, x[0], 3).result())
            print(pool.submit(to_jax(norm.rms32), x[0], 3).result())
            lazy = ufunc(da.from_array(x, chunks=(1, 2)), 3)
            print(lazy.compute(scheduler="processes", pool=pool)[1])
    """
    assert run_python(source, rt.build(NORM)).stdout == "[0.5 0.5]\n" * 3


@pytest.mark.slow
def test_another_process_makes_an_operator_once_with_its_gradient(norm, tmp_path):
    needs_torch()
    operator = to_torch(norm.rms64, backward=norm.rms64_backward)
    (tmp_path / "operator").write_bytes(pickle.dumps(operator))
    source = """
        import pathlib, pickle, torch
        first, second = (pickle.loads(pathlib.Path("operator").read_bytes()) for _ in range(2))
        x = torch.tensor([3, 4], dtype=torch.float64, requires_grad=True)
        assert first is second and torch.autograd.gradcheck(first, x)
        print(*first(x).tolist())
    """
    assert_close(np.array(run_python(source, cwd=tmp_path).stdout.split(), float), rms([3, 4]))
