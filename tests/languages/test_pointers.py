"""A pointer parameter takes the pointers of ctypes and cffi."""

import ctypes
import re
import sys
import weakref
from types import SimpleNamespace

import cffi
import numpy as np
import pytest
from support import ROOT, TESTS, plugin, run

import pyruntime as rt

ffi = cffi.FFI()
Ints = ctypes.c_int32 * 2


class Pair(ctypes.Structure):
    _fields_ = (("first", ctypes.c_int32), ("second", ctypes.c_int32))


POINTERS = {
    "cffi pointer": lambda: ffi.new("int32_t *", 7),
    "cffi array": lambda: ffi.new("int32_t[]", [7, 8]),
    "cffi buffer": lambda: ffi.from_buffer(np.int32([7])),
    "ctypes pointer": lambda: ctypes.pointer(ctypes.c_int32(7)),
    "ctypes array": lambda: Ints(7, 8),
    "ctypes struct": lambda: Pair(7, 8),
    "byref": lambda: ctypes.byref(ctypes.c_int32(7)),
    "byref with an offset": lambda: ctypes.byref(Ints(6, 7), 4),
    "c_char_p": lambda: ctypes.c_char_p(b"\7\0\0\0"),
    "c_void_p": lambda: np.int32([7]).ctypes.data_as(ctypes.c_void_p),
    "an array's ctypes": lambda: np.int32([7]).ctypes,
    "_as_parameter_": lambda: SimpleNamespace(_as_parameter_=ctypes.pointer(ctypes.c_int32(7))),
}


@pytest.fixture(scope="module")
def pointers():
    return rt.load(plugin("pointers"))


@pytest.mark.parametrize("make", POINTERS.values(), ids=POINTERS)
def test_each_form_is_taken(pointers, make):
    assert pointers.read(make()) == pointers.read(place=make()) == 7
    assert pointers.read_after([make()], int) == 7
    assert rt.try_cast(make(), "pointer | None")


@pytest.mark.parametrize(
    "null", [None, ffi.NULL, ctypes.POINTER(ctypes.c_int)(), ctypes.c_void_p()]
)
def test_null(pointers, null):
    assert pointers.read(null) == -1


@pytest.mark.parametrize(
    "value",
    [4096, b"abcd", np.int32([7]), ctypes.c_int(7), ctypes.c_int.from_param(7), ffi.cast("int", 7)],
    ids=lambda value: type(value).__name__,
)
def test_nothing_else_is_taken_for_an_address(pointers, value):
    with pytest.raises(TypeError, match="argument 1 'place' expects pointer"):
        pointers.read(value)


def test_a_pointer_that_nothing_would_keep_alive_is_refused(pointers):
    class Fleeting:
        _as_parameter_ = property(lambda _: ctypes.pointer(ctypes.c_int32(7)))

    with pytest.raises(TypeError, match="expects pointer"):
        pointers.read(Fleeting())


@pytest.mark.parametrize("kind", ["cffi array", "ctypes array", "ctypes pointer"])
def test_the_owner_lasts_for_the_call_and_no_longer(pointers, kind):
    places = [POINTERS[kind]()]
    owner = weakref.ref(places[0])

    def empty():
        places.clear()
        assert owner() is not None

    assert pointers.read_after(places, empty) == 7
    assert owner() is None


def test_a_parameter_that_takes_the_object_in_another_way_keeps_doing_so(pointers, demo):
    array, pointer = Ints(7, 8), ffi.new("int32_t *")
    assert pointers.either(array).numpy().tolist() == [7, 8]
    assert pointers.either(ctypes.byref(array)).value == ctypes.addressof(array)
    assert demo.echo(pointer) is pointer


@pytest.mark.slow
def test_the_stubs_know_the_forms(tmp_path):
    source = TESTS / "plugins" / "pointers.c"
    run(sys.executable, "-m", "pyruntime", "build", source, "--package", tmp_path)
    (tmp_path / "use.py").write_text("""import ctypes, cffi, pointers
pointers.read(cffi.FFI().new("int *"))
pointers.read(ctypes.byref(ctypes.c_int()))
pointers.read(ctypes.pointer(ctypes.c_int()))
pointers.read(4096)
""")
    options = {"cwd": tmp_path, "env": {"MYPYPATH": ROOT}, "status": 1}
    report = run(sys.executable, "-m", "mypy", "--follow-imports=silent", "use.py", **options)
    assert re.findall(r"^(\S+): error", report.stdout, re.M) == ["use.py:5"]
