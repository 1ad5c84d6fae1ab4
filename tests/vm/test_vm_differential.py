"""Programs compiled by TVM give the same results, failures and output on both VMs."""

import contextlib
import pickle
from pathlib import Path

import models
import numpy as np
import pytest
from support import NUMPY_1, ROOT, vm_programs
from support.vm_programs import (
    BEYOND,
    CALLBACKS,
    MODES,
    PROGRAMS,
    PY_FUNCS,
    Shape,
    is_beyond,
    outcome,
)

import pyruntime as rt
from pyruntime import _bytecode as bc

# `make test-versions` installs the older ones.
VERSIONS = ["current", *(pytest.param(v, marks=pytest.mark.large) for v in BEYOND)]


@pytest.fixture(scope="module", params=VERSIONS)
def exported(request):
    """A version of TVM, the folder of its libraries, and what its VM made of their calls."""
    version = request.param
    python = [] if version == "current" else [str(ROOT / f"build/tvm-{version}/bin/python")]
    folder = models.exported(Path(vm_programs.__file__), *python)
    return version, folder, pickle.loads((folder / "outcomes.pickle").read_bytes())


@pytest.fixture(autouse=True)
def callbacks(register):
    for name, function in CALLBACKS.items():
        register(name, function)
    for name, function in PY_FUNCS.items():
        rt.get_function("vm.builtin.register_py_func")(name, function)
    yield
    for name in PY_FUNCS:
        rt.unregister(f"vm.py_func.{name}")


def to_ours(value):
    if isinstance(value, Shape):
        return rt.Shape(value)
    if isinstance(value, np.ndarray):
        return value.copy()
    return tuple(map(to_ours, value)) if isinstance(value, tuple) else value


def to_plain(value):
    if isinstance(value, rt.Tensor):
        return np.array(value)
    if isinstance(value, rt.Shape):
        return list(value)
    if isinstance(value, rt.Array):
        return tuple(map(to_plain, value))
    return str(value) if isinstance(value, rt.DataType) else value


def exact(value):
    """A form that is equal only for the same types, shapes and bits."""
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, value.tobytes()
    return tuple(map(exact, value)) if isinstance(value, tuple) else (type(value), value)


def with_one_nan(value):
    """TVM's `unique` is NumPy's, whose sort gives a NaN other bits on some processors."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return np.where(np.isnan(value), value.dtype.type("nan"), value)
    return tuple(map(with_one_nan, value)) if isinstance(value, tuple) else value


def compare(exported, name, mode, capfd):
    _, folder, outcomes = exported
    vm = rt.VirtualMachine(rt.load(folder / f"{name}-{mode}.so"))
    calls = PROGRAMS[name].calls
    for (function, *arguments), theirs in zip(calls, outcomes[name, mode], strict=True):
        capfd.readouterr()
        kind, result = outcome(vm[function], to_ours(tuple(arguments)), to_plain)
        where = f"{function}{tuple(arguments)}: {kind} {result}, but TVM gives {theirs}"
        assert (kind, capfd.readouterr().out) == (theirs[0], theirs[2]), where
        if kind == "value" and function.startswith("unique"):
            assert exact(with_one_nan(result)) == exact(with_one_nan(theirs[1])), where
        elif kind == "value":
            assert exact(result) == exact(theirs[1]), where
        if kind == "AssertionError":
            assert result.splitlines()[0] == theirs[1], where


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_behaves_as_on_tvm(exported, name, mode, capfd):
    if is_beyond(exported[0], name, mode):
        pytest.skip("this version of TVM has no such program")
    if name == "callbacks" and NUMPY_1:
        pytest.skip("NumPy 1 cannot write to an array from DLPack, as one of them does")
    compare(exported, name, mode, capfd)


BUILTINS = {name for name in rt.list_functions() if rt.owner(name) == "builtin"}
# The direct tests cover these.
NOT_EMITTED = {
    *rt.list_functions("anyrt."),  # for programs that are built without TVM
    "__tvm_set_device",  # only kernels for other devices call it
    "device.cpu.shape_to_tensor",  # TVM has neither of these two
    "vm.builtin.shape_to_tensor",
    "vm.builtin.get_py_func",  # hosts call these two
    "vm.builtin.register_py_func",
}
only_current = pytest.mark.parametrize("exported", ["current"], indirect=True)


@only_current
def test_the_programs_call_every_builtin_that_tvm_emits(exported):
    called = set()

    def spy(name):
        stock = rt.get_function(name)
        return lambda *arguments: called.add(name) or stock(*arguments)

    _, folder, _ = exported
    with contextlib.ExitStack() as stack:
        for name in BUILTINS:
            stack.enter_context(rt.override(name, spy(name)))
        for name, program in PROGRAMS.items():
            vm = rt.VirtualMachine(rt.load(folder / f"{name}-bytecode.so"))
            for function, *arguments in program.calls:
                outcome(vm[function], to_ours(tuple(arguments)), to_plain)
    assert BUILTINS - called == NOT_EMITTED


@only_current
def test_the_programs_hold_every_kind_of_instruction_operand_and_constant(exported):
    codes = [rt.load(path)._code for path in exported[1].glob("*-bytecode.so")]
    instructions = [i for code in codes for routine in code.routines for i in routine.instructions]
    operands = [operand for i in instructions for operand in getattr(i, "arguments", ())]
    constants = [constant for code in codes for constant in code.constants]
    assert set(map(type, instructions)) == set(bc.Instruction.__args__)
    assert set(map(type, operands)) == set(bc.Operand.__args__)
    # A float is missing, since TVM makes it in a kernel.
    assert set(map(type, constants)) == {int, str, rt.DataType, rt.Shape, rt.Tensor}
