"""What one call costs, beside the other ways of calling native code from Python."""

from __future__ import annotations

import ctypes
import importlib
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import torch
import tvm
import tvm_ffi
from build_peers import build_all
from timing import Case, Ratio, Samples, print_table, race

import pyruntime as rt

TEXT = "a string of some thirty letters"
CATCH = "try:\n    f()\nexcept ValueError as error:\n    result = error.args[0]"
PEERS = ("nanobind", "pybind11", "tvm-ffi", "cffi", "ctypes")
NOTES = {
    "anyrt": "held; the runtime checks types, dtypes, layouts and devices",
    "bare C": "held; checks nothing",
    "nanobind": "held; checks types, dtypes, layouts and devices",
    "pybind11": "held; checks types, but no dtype or layout",
    "tvm-ffi": "held; checks types, but no dtype or layout",
    "cffi": "released; checks scalars only",
    "ctypes": "held; checks scalars only",
}


def identity(x: int) -> int:
    return x


def _three(convert: Any) -> dict[str, Any]:
    return {name: convert(np.arange(16, dtype=np.float32)) for name in "abc"}


def _rows_of(get: Any, own: Any = None, takes_torch: bool = False) -> dict[str, Case]:
    """The rows of a binding whose functions take Python's values as they are."""
    rows = {
        "no arguments": Case("f()", {"f": get("nothing")}),
        "add two ints": Case("f(20, 22)", {"f": get("add")}),
        "echo a string": Case("f(s)", {"f": get("echo"), "s": TEXT}),
        "C calls a Python function": Case("f(g, 7)", {"f": get("call"), "g": identity}),
        "raise and catch an error": Case(CATCH, {"f": get("fail")}),
        "pass a list of 100 ints": Case("f(s)", {"f": get("total"), "s": list(range(100))}),
    }
    if own:
        function, convert, view = own
        rows["three NumPy arrays"] = Case("f(a, b, c)", {"f": get("arrays"), **_three(np.asarray)})
        rows["three of its own tensors"] = Case(
            "f(a, b, c)", {"f": get(function), **_three(convert)}
        )
        rows["return a tensor, view it in NumPy"] = Case(
            view, {"f": get("make"), "view": np.from_dlpack}
        )
    if takes_torch:
        rows["three torch tensors"] = Case(
            "f(a, b, c)", {"f": get("arrays"), **_three(torch.tensor)}
        )
    return rows


def _extension_rows(name: str, takes_torch: bool) -> dict[str, Case]:
    module = importlib.import_module(name)
    return _rows_of(vars(module).get, ("own", lambda _: module.Own(), "f()"), takes_torch)


def _tvm_ffi_rows(library: Path) -> dict[str, Case]:
    module = tvm_ffi.load_module(str(library))

    def get(name: str) -> Any:
        function = module.get_function(name)
        function.release_gil = False
        return function

    rows = _rows_of(get, ("arrays", tvm_ffi.from_dlpack, "view(f())"), True)
    lookup = Case("f('peer.add') is not None", {"f": tvm_ffi.get_global_func})
    return rows | {"look a function up by name": lookup}


def _plain_rows(lib: Any, **forms: Any) -> dict[str, Case]:
    """The rows of cffi or ctypes, whose callers convert by hand. Neither has errors to raise."""
    names = {"lib": lib, "s": TEXT, "items": list(range(100)), "empty": np.empty, **forms}
    rows = {
        "no arguments": ("nothing", "f()", {}),
        "add two ints": ("add", "f(20, 22)", {}),
        "echo a string": ("echo", "text(f(s.encode())).decode()", {}),
        "three NumPy arrays": (
            "arrays",
            "f(pointer(a), pointer(b), pointer(c))",
            _three(np.asarray),
        ),
        "three of its own tensors": ("arrays", "f(a, b, c)", _three(forms["own"])),
        "return a tensor, view it in NumPy": (
            "make",
            "result = empty(16, 'f')\nf(pointer(result))",
            {},
        ),
        "C calls a Python function": ("call", "f(callback, 7)", {}),
        "pass a list of 100 ints": ("total", "f(ints(items), 100)", {}),
    }
    return {
        row: Case(code, {**names, **more, "f": getattr(lib, name)})
        for row, (name, code, more) in rows.items()
    }


def _cffi_rows() -> dict[str, Case]:
    module = importlib.import_module("with_cffi")
    module.ffi.def_extern()(identity)
    view = module.ffi.from_buffer
    forms = {"text": module.ffi.string, "pointer": view, "own": view, "ints": lambda items: items}
    return _plain_rows(module.lib, callback=module.lib.identity, **forms)


def _ctypes_rows(library: Path) -> dict[str, Case]:
    lib, number, floats = ctypes.PyDLL(str(library)), ctypes.c_int64, ctypes.c_float * 16
    lib.nothing.restype = lib.make.restype = None
    lib.echo.restype, lib.arrays.restype = ctypes.c_char_p, ctypes.c_double
    lib.add.restype = lib.call.restype = lib.total.restype = number
    forms = {"text": bytes, "pointer": floats.from_buffer, "own": floats.from_buffer}
    callback, hundred = ctypes.PYFUNCTYPE(number, number)(identity), number * 100
    return _plain_rows(lib, callback=callback, ints=lambda items: hundred(*items), **forms)


def _nanoseconds(samples: Samples | None) -> str:
    return f"{median(samples) * 1e9:,.0f}" if samples else ""


def eleven_calls(folder: Path, plugin: rt.Module) -> dict[str, dict[str, float]]:
    """Print the table, and return each row's median seconds for the chart."""
    ours = _rows_of(plugin.__getitem__, ("arrays", rt.Tensor, "f().numpy()"), True)
    ours["look a function up by name"] = Case("f('bench.add') is not None", {"f": rt.get_function})
    bindings = {
        "anyrt": ours,
        "bare C": _rows_of(vars(importlib.import_module("with_bare")).get),
        "nanobind": _extension_rows("with_nanobind", True),
        "pybind11": _extension_rows("with_pybind11", False),
        "tvm-ffi": _tvm_ffi_rows(folder / "libtvm_peer.so"),
        "cffi": _cffi_rows(),
        "ctypes": _ctypes_rows(folder / "libplain.so"),
    }
    table, medians, to_best, to_tvm = [], {}, [], []
    for row in ours:
        times = race({name: rows[row] for name, rows in bindings.items() if row in rows})
        medians[row] = {name: median(samples) for name, samples in times.items()}
        best = min((peer for peer in PEERS if peer in times), key=medians[row].__getitem__)
        to_best.append(Ratio.of(times[best], times["anyrt"]))
        to_tvm.append(Ratio.of(times["tvm-ffi"], times["anyrt"]))
        table.append(
            [row, *(_nanoseconds(times.get(name)) for name in bindings), to_best[-1], to_tvm[-1]]
        )
    means = (f"**{geometric_mean(r.median for r in ratios):.2f}**" for ratios in (to_best, to_tvm))
    table.append(["geometric mean", *[""] * len(bindings), *means])
    table.append(["the GIL; the checks", *NOTES.values(), "", ""])
    print_table(
        "Calls, in nanoseconds", ["Call", *bindings, "Best peer / anyrt", "tvm-ffi / anyrt"], table
    )
    return medians


def _against_tvm(title: str, rows: dict[str, tuple[str, Any, Any, dict[str, Any]]]) -> None:
    table, ratios = [], []
    for row, (code, ours, theirs, names) in rows.items():
        times = race(
            {"anyrt": Case(code, {"f": ours, **names}), "tvm": Case(code, {"f": theirs, **names})}
        )
        ratios.append(Ratio.of(times["tvm"], times["anyrt"]))
        table.append([row, _nanoseconds(times["anyrt"]), _nanoseconds(times["tvm"]), ratios[-1]])
    table.append(["geometric mean", "", "", f"**{geometric_mean(r.median for r in ratios):.2f}**"])
    print_table(title, ["Call", "anyrt", "TVM", "TVM / anyrt"], table)


def same_file(library: Path) -> None:
    ours, theirs = rt.load(library), tvm_ffi.load_module(str(library))
    _against_tvm(
        "One tvm-ffi plugin on both runtimes (GIL released; the plugin checks), in nanoseconds",
        {
            "add two ints": ("f(20, 22)", ours.add, theirs.add, {}),
            "three NumPy arrays": ("f(a, b, c)", ours.arrays, theirs.arrays, _three(np.asarray)),
        },
    )


def small_builtins() -> None:
    def both(name: str) -> tuple[Any, Any]:
        return rt.get_function(f"vm.builtin.{name}"), tvm.get_global_func(f"vm.builtin.{name}")

    _against_tvm(
        "Builtins (anyrt holds the GIL, TVM releases it; both check), in nanoseconds",
        {
            "null_value()": ("f()", *both("null_value"), {}),
            "copy(int)": ("f(7)", *both("copy"), {}),
            "copy(str)": ("f(s)", *both("copy"), {"s": TEXT}),
            "shape_of(NumPy array)": ("f(a)", *both("shape_of"), {"a": np.zeros((2, 3), "f")}),
        },
    )


def c_to_c(plugin: rt.Module) -> None:
    count = 100_000
    forms = {"handle": plugin.add, "direct": None}
    times = race(
        {name: Case("f(g, n)", {"f": plugin.loop, "g": g, "n": count}) for name, g in forms.items()}
    )
    handle, direct = (median(times[name]) / count * 1e9 for name in forms)
    header = ["Through a handle, checked", "Direct packed call", "Difference"]
    print_table(
        "C calling C with two ints, in nanoseconds",
        header,
        [[f"{t:.1f}" for t in (handle, direct, handle - direct)]],
    )


def main() -> dict[str, dict[str, float]]:
    """Print all tables, and return the medians of the first."""
    folder, plugin_path = build_all()
    plugin = rt.load(plugin_path)
    medians = eleven_calls(folder, plugin)
    same_file(folder / "libtvm_peer.so")
    small_builtins()
    c_to_c(plugin)
    return medians
