"""What the tests share: compiling, running other processes, and assembling bytecode."""

import itertools
import os
import shutil
import subprocess
import sys
import textwrap
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import pyruntime as rt
from pyruntime import _bytecode as bc
from pyruntime._build import compile_flags, link_flags
from pyruntime._module import load_bytes

TESTS = Path(__file__).parents[1]
ROOT = TESTS.parent
# `make test-sanitize` runs the suite with a sanitizer's runtime preloaded.
SANITIZED = "san.so" in os.environ.get("LD_PRELOAD", "")
# `make test-python3.10` runs it with the oldest supported NumPy.
NUMPY_1 = np.__version__.startswith("1.")


def slow(value):
    """One of a test's parameters, which is left to `make test-slow`."""
    return pytest.param(value, marks=pytest.mark.slow)


def require(program):
    """The path of a program that a test needs. CI must have it; elsewhere the test is skipped."""
    path = shutil.which(program)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


def require_header(name):
    """Likewise for a system library's header."""
    probe = run("cc", "-E", "-xc", "-", input=f"#include <{name}>", status=None)
    if probe.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def run(*command, status=0, timeout=300, env=None, **options):
    """Run a program and return the finished process. Pass status=None to accept any."""
    done = subprocess.run(
        [str(part) for part in command],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        check=False,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        **options,
    )
    assert status is None or done.returncode == status, f"{done.stdout}\n{done.stderr}"
    return done


def run_python(source, *arguments, **options):
    """Run Python source in a fresh process, with `rt`, `sys` and, if it is used, `np` imported."""
    numpy = "import numpy as np" if "np." in f"{source}{arguments}" else ""
    header = f"import sys\n{numpy}\nimport pyruntime as rt\n"
    return run(sys.executable, "-c", header + textwrap.dedent(source), *arguments, **options)


@cache
def plugin(name, *flags):
    """Build tests/plugins/NAME.c."""
    return rt.build(TESTS / "plugins" / f"{name}.c", flags=["-Wall", "-Wextra", "-Werror", *flags])


def compile_host(source, out, *flags):
    """Build a C program against the package's own libanyrt."""
    run("cc", "-g", "-Wall", "-Werror", *compile_flags(), source, "-o", out, *link_flags(), *flags)
    return out


def assert_strictly_close(ours, theirs, rtol, atol, where=""):
    """assert_allclose with `strict`, which NumPy 1 lacks."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
    np.testing.assert_allclose(ours, theirs, rtol, atol, err_msg=where)


def aligned(array, offset=0):
    """A copy whose address is `offset` bytes past a multiple of 64."""
    array = np.asarray(array)
    raw = np.empty(array.nbytes + 64 + offset, np.uint8)
    start = -raw.ctypes.data % 64 + offset
    copy = raw[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def live_blocks():
    return rt._call_path.live_blocks()


class Assembler:
    """Writes executables that no compiler would. An int is an immediate, and `r(i)` a register."""

    _serial = itertools.count()

    def __init__(self):
        self.code = bc.Code()

    def _index(self, name):
        names = [routine.name for routine in self.code.routines]
        if name not in names:
            self.code.routines.append(bc.Routine(name))
        return [*names, name].index(name)

    def ref(self, name):
        return bc.FunctionRef(self._index(name))

    def call(self, destination, name, *arguments):
        """`destination` is a register's number, or None to drop the result."""
        operands = []
        for argument in arguments:
            if type(argument) not in (int, bc.Register, bc.FunctionRef, bc.Constant):
                self.code.constants.append(argument)
                argument = bc.Constant(len(self.code.constants) - 1)
            operands.append(argument)
        target = bc.VOID if destination is None else r(destination)
        return bc.Call(target, self._index(name), tuple(operands))

    def function(self, name, parameters, *instructions, registers=16):
        routine = bc.Routine(name, bc.BYTECODE, list(parameters), registers, instructions)
        self.code.routines[self._index(name)] = routine
        return self

    def load(self):
        return load_bytes(f"assembled{next(self._serial)}.vmexec", self.code.to_bytes())

    def vm(self, **options):
        return rt.VirtualMachine(self.load(), **options)


r = bc.Register


def ret(register):
    return bc.Return(r(register))


def forwarder(name, count):
    """A VM function that only calls `name` with its `count` arguments."""
    a = Assembler()
    call = a.call(count, name, *map(r, range(count)))
    return a.function("main", [f"a{i}" for i in range(count)], call, ret(count)).vm()["main"]
