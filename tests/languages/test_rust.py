"""What the functions of a Rust plugin take and give, with each toolchain."""

import array
import gc
import sys
from pathlib import Path

import numpy as np
import pytest
from support import NUMPY_1, aligned, forwarder
from support.rust import TOOLCHAINS, build_rust

import pyruntime as rt

pytestmark = pytest.mark.usefixtures("sampler", "no_leaks")


@pytest.fixture(scope="module", params=TOOLCHAINS)
def sampler(request):
    source = Path(__file__).with_name("sampler.rs")
    module = rt.load(build_rust(source, "sampler", toolchain=request.param))
    for name in dir(module):
        getattr(module, name)  # a module keeps what it hands out, which is no leak
    yield module
    rt.unload(module)


@pytest.mark.parametrize(
    ("name", "signature"),
    [
        ("scale", "pure (x: float, times: int = 2) -> float"),
        ("match", "(type: int, from: None) -> int"),
        ("longer", "(a: str, b: str) -> str"),
        ("unit", "() -> str"),
        ("buffer", "(x: Buffer) -> bytes"),
        ("bytes", "(x: Buffer) -> bytes"),
        ("fill", "(out: Buffer[writable], byte: uint8) -> None"),
        ("floats", "(x: Tensor[ndim=1, float32, device=cpu, dense]) -> list[float32]"),
        ("number", "(out: Tensor[int32, device=cpu, dense, writable]) -> list[uint64]"),
        ("hashed", "(x: dict[str, list[int32]]) -> dict[str, list[int32]]"),
        ("parse", "(text: str) -> uint8"),
        ("keep", "(callback: Function | None = None) -> Function | None"),
    ],
)
def test_signatures(sampler, name, signature):
    assert getattr(sampler, name).type == rt.types.parse(signature)


def test_doc_comments_become_doc_strings(sampler):
    assert 'Multiplies "x".\n\n    indented, 100% \\ café\nAnd more.' in sampler.scale.__doc__
    assert "A bit of everything." in sampler.__doc__


def test_defaults_and_keywords(sampler):
    assert sampler.scale(1.5) == 3.0
    assert sampler.scale(times=3, x=2) == 6.0
    assert sampler.match(type=1, from_=None) == 2
    numbers = (-(2**63), 2**64 - 1, 0o755, -1.5e-7, float(np.float32(0.1)), True)
    assert sampler.literals() == (*numbers, 'a"\\\n\x001Aé, b)', '\\d"+', 3)
    assert sampler.literals(limit=None)[-1] is None


def test_only_trailing_options_default_to_none(sampler):
    assert sampler.options(None, 2) == [None, 2, None, None]
    assert sampler.options(1, 2, last=4) == [1, 2, None, 4]
    with pytest.raises(TypeError, match="first"):
        sampler.options(needed=2)


INTEGERS = {f"{u}int{bits}": f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}


@pytest.mark.parametrize(
    ("name", "dtype"), (INTEGERS | {"signed_size": "int64", "size": "uint64"}).items()
)
def test_integers_keep_their_range(sampler, name, dtype):
    function, limits = getattr(sampler, name), np.iinfo(dtype)
    assert [function(limits.min), function(limits.max)] == [limits.min, limits.max]
    for beyond in (limits.min - 1, limits.max + 1):
        with pytest.raises((TypeError, OverflowError), match=f"sampler.{name}"):
            function(beyond)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("float32", -0.25),
        ("float64", 0.1),
        ("boolean", True),
        ("boolean", False),
        *[(name, text) for name in ("text", "string") for text in ("", "é", "a\0b", "長" * 300)],
        *[(name, data) for name in ("buffer", "bytes") for data in (b"", b"\0\xff", b"x" * 10**5)],
        ("texts", []),
        ("texts", ["a", "more than seven", "x" * 300]),
        ("sizes", [[], [0, 2**64 - 1]]),
        ("single", (1,)),
        ("maybe", None),
        ("maybe", 0),
        ("record", (1, None, [(0.5, True)])),
        ("hashed", {}),
        ("hashed", {str(n): [n] for n in range(50)}),
        ("sorted", {1: "a", 2: "b"}),
        ("any", None),
        ("any", "a borrowed string"),
    ],
)
def test_values_come_back_as_pythons_own(sampler, name, value):
    result = getattr(sampler, name)(value)
    assert result == value
    assert type(result) is type(value)


def test_a_result_may_borrow_from_an_argument(sampler):
    assert sampler.longer("ab", "a longer text") == "a longer text"


def test_a_wrong_argument_gets_the_runtimes_error(sampler):
    with pytest.raises(TypeError, match=r"sampler\.scale\(.*argument 2 'times' expects int"):
        sampler.scale(1.0, 2.5)


@pytest.mark.parametrize(
    ("name", "value"),
    [("text", "a\udcff"), ("string", "\udc80"), ("texts", ["\udcff"]), ("hashed", {"\udcff": []})],
)
def test_a_string_must_be_utf8(sampler, name, value):
    with pytest.raises(UnicodeError, match=f"{name}: argument 1 'x': invalid utf-8"):
        getattr(sampler, name)(value)


@pytest.mark.parametrize(
    "data",
    [bytearray(b"ab"), bytearray(), memoryview(b"abc")[1:], array.array("h", [1]), np.eye(2)],
    ids=lambda data: type(data).__name__,
)
def test_a_byte_slice_takes_anything_like_bytes(sampler, data):
    assert sampler.buffer(data) == bytes(data)


def test_a_mutable_byte_slice_is_the_callers_memory(sampler):
    data = bytearray(4)
    sampler.fill(memoryview(data)[1:3], 7)
    assert data == b"\0\7\7\0"
    with pytest.raises(TypeError, match="read-only"):
        sampler.fill(b"abc", 7)


def test_a_view_is_borrowed_and_has_its_shape(sampler):
    x = np.ones((2, 3), "float32")
    assert sampler.address(x) == (x.ctypes.data, [2, 3], 6.0)
    assert sampler.address(np.array(5, "float32"))[1:] == ([], 5.0)
    out = np.zeros((2, 2), "int32")
    assert sampler.number(out) == [2, 2]
    assert out.tolist() == [[0, 1], [2, 3]]


def test_an_empty_tensor_may_lie_anywhere(sampler):
    odd = np.frombuffer(bytearray(9), "int32", count=0, offset=1)
    assert sampler.number(odd) == [0]
    assert sampler.number(np.zeros((3, 0), "int32")) == [3, 0]
    start, shape, _ = sampler.address(odd.view("float32"))
    assert (start % 4, shape) == (0, [0])


@pytest.mark.parametrize(
    "x",
    [aligned(np.arange(3, dtype="float32"), 1), np.float32([2, 9, 1, 9, 0])[::-2]],
    ids=["misaligned", "strided"],
)
def test_an_awkward_input_is_copied_and_an_awkward_output_refused(sampler, x):
    assert sampler.floats(x) == [0, 1, 2]
    assert sampler.address(x)[0] % 4 == 0
    with pytest.raises(TypeError, match="'out'"):
        sampler.number(x.view("int32"))


@pytest.mark.parametrize("x", [np.zeros(2), np.zeros((1, 2), "float32")], ids=["dtype", "rank"])
def test_a_slice_demands_its_dtype_and_one_axis(sampler, x):
    with pytest.raises(TypeError, match="argument 1 'x' expects Tensor"):
        sampler.floats(x)


def test_rust_sees_only_valid_bools(sampler):
    assert sampler.bools(np.array([True, False])) == [True, False]
    stored = np.uint8([0, 1, 200])
    with pytest.raises(ValueError, match=r"argument 1 'x'.* 0 or 1, got the byte 200"):
        sampler.bools(stored.view(bool))
    sampler.negate(stored.view(bool))
    assert stored.tolist() == [1, 0, 0]


def test_a_tensor_result_is_the_vector_itself(sampler):
    tensor, start = sampler.count_up([2, 3], 6)
    x = np.from_dlpack(tensor)
    del tensor
    assert (x.ctypes.data, x.dtype, x.tolist()) == (start, "uint16", [[0, 1, 2], [3, 4, 5]])
    assert x.flags.writeable or NUMPY_1  # whose arrays from DLPack are read-only
    assert np.from_dlpack(sampler.count_up([4, 0], 0)[0]).shape == (4, 0)
    assert np.from_dlpack(sampler.count_up([], 1)[0]).shape == ()
    assert np.from_dlpack(sampler.signs(np.array([-1, 1]))).tolist() == [True, False]


@pytest.mark.parametrize(
    ("shape", "count", "message"),
    [
        ([2, 3], 5, "needs 6 elements, got 5"),
        ([2**32, 2**32], 0, "elements, got 0"),
        ([2**63, 0], 0, "extents of 0 or more"),
        ([1] * 65, 1, "got rank 65"),
    ],
)
def test_a_tensor_result_must_fit_its_shape(sampler, shape, count, message):
    with pytest.raises(ValueError, match=message):
        sampler.count_up(shape, count)


def test_an_owned_tensor_argument_is_a_copy(sampler):
    x = np.eye(2)
    copy = np.from_dlpack(sampler.tensor(x))
    assert (copy == x).all()
    assert not np.shares_memory(copy, x)


def test_an_output_overlaps_no_other_argument(sampler):
    """Every placement of three slices in one array."""
    spans = [slice(start, end) for start in range(4) for end in range(start, 5)]
    for a, b, out in ((a, b, out) for a in spans for b in spans for out in spans):
        x = np.ones(4, "float32")
        shared = [name for name, span in (("a", a), ("b", b)) if np.shares_memory(x[span], x[out])]
        if not shared:
            sampler.add(x[a], x[b], x[out])
            continue
        message = rf"argument 3 'out' is written to, and overlaps argument . '[{''.join(shared)}]'"
        with pytest.raises(ValueError, match=message):
            sampler.add(x[a], x[b], x[out])
        assert (x == 1).all()


def test_overlap_is_found_inside_containers(sampler):
    x = np.zeros(100, "uint8")
    parts = list(x.reshape(50, 2))
    for arguments, message in [
        ({"outs": [x, x]}, "two items of argument 1 'outs' overlap"),
        ({"outs": [*parts, x[51:52]]}, "two items of argument 1 'outs' overlap"),
        ({"outs": parts, "extra": x[99:]}, "'outs' .* 'extra'"),
        ({"outs": parts, "named": {"a": (1, memoryview(x)[7:8])}}, "'outs' .* 'named'"),
        ({"outs": [], "extra": x, "copied": x}, "'extra' .* 'copied'"),
    ]:
        with pytest.raises(ValueError, match=message):
            sampler.nested(**arguments)
    assert not x.any()
    assert sampler.nested(parts[1:], x[:2], {"a": (1, b"other")}) == 51
    assert x[2:].all()


BARE = """
#include <anyrt/plugin.h>

// Calls a function with a bare tensor of 0 to 2 floats, which lie `offset` bytes into their memory.
ANYRT_FUNCTION(Any, send, (Function, function), (Int, count), (Int, offset)) {
  _Alignas(float) char memory[16];
  __builtin_memcpy(memory + offset, (float[]){1, 2}, 2 * sizeof(float));
  DLTensor tensor = {count ? memory : NULL, ANYRT_CPU, 1, anyrt_dtype(kDLFloat, 32), &count};
  tensor.byte_offset = (uint64_t)offset;
  AnyrtAny argument = anyrt_any_dltensor(&tensor);
  return anyrt_function_call(function, &argument, 1, result);
}

ANYRT_PLUGIN(bare, send);
"""


@pytest.mark.parametrize(("count", "offset"), [(0, 0), (0, 1), (2, 0), (2, 1), (2, 4)])
def test_c_may_pass_a_bare_tensor_with_null_data_or_an_offset(sampler, tmp_path, count, offset):
    (tmp_path / "bare.c").write_text(BARE)
    bare = rt.load(rt.build(tmp_path / "bare.c"))
    start, shape, total = bare.send(sampler.address, count, offset)
    rt.unload(bare)
    assert start != 0
    assert (start % 4, list(shape), total) == (0, [count], 3 if count else 0)


def test_bytecode_calls_it_too(sampler):
    assert forwarder("sampler.scale", 2)(1.5, 4) == 6.0


@pytest.mark.parametrize("message", ["", "100% %s %n %1$c", "before\0after\0%d", "é" * 5000])
def test_an_error_keeps_its_kind_and_its_text(sampler, message):
    with pytest.raises(IndexError) as caught:
        sampler.fail("IndexError", message)
    assert caught.value.args == (message,)


def test_an_unknown_kind_is_a_runtime_error(sampler):
    with pytest.raises(RuntimeError, match=r"^Odd\\0%s: no$"):
        sampler.fail("Odd\0%s", "no")


def test_ordinary_errors_get_pythons_kinds(sampler, tmp_path):
    file = tmp_path / "file"
    file.write_text("one")
    assert sampler.read(str(file)) == b"one"
    for function, argument, kind, message in [
        (sampler.read, tmp_path / "none", FileNotFoundError, "No such file"),
        (sampler.read, tmp_path, IsADirectoryError, "Is a directory"),
        (sampler.read, file / "below", NotADirectoryError, "Not a directory"),
        (sampler.read, "x" * 5000, OSError, "too long"),
        (sampler.parse, "one", ValueError, "invalid digit"),
        (sampler.parse, "256", OverflowError, "out of range"),
        (sampler.complain, "in words", RuntimeError, "^in words$"),
        (sampler.boxed, tmp_path / "none", FileNotFoundError, "No such file"),
        (sampler.boxed, file, ValueError, "invalid float"),
        (sampler.boxed, "", RuntimeError, "^outer: an error occurred"),
    ]:
        with pytest.raises(kind, match=message) as caught:
            function(str(argument))
        assert caught.type is kind


class OwnError(Exception):
    pass


@pytest.mark.parametrize("way", ["box", "io", "thread"])
def test_a_callbacks_exception_passes_through_as_itself(sampler, way):
    error = OwnError("mine")

    def callback():
        raise error

    with pytest.raises(OwnError) as caught:
        sampler.pass_on(callback, way)
    assert caught.value is error


def test_rust_can_handle_a_callbacks_exception(sampler):
    assert sampler.catch(lambda: 1 // 0)[0] == "ZeroDivisionError"
    assert sampler.catch(lambda: sampler.fail("OSError", "why")) == ("OSError", "why")


def test_a_result_that_fails_halfway_is_released(sampler):
    with pytest.raises(RuntimeError, match="the second"):
        sampler.half_made([1, 2])


@pytest.mark.parametrize(
    ("how", "message", "bombs"),
    [
        ("literal", "explode panicked: on purpose", 0),
        ("5% %s", "explode panicked: 5% %s", 0),
        ("bomb", "explode panicked with a value that is no text", 2),
        ("endless", "explode panicked with a value that is no text", 2),
    ],
)
def test_a_panic_is_an_error(sampler, how, message, bombs):
    for _ in range(3):
        with pytest.raises(rt.InternalError, match=f"^{message}$"):
            sampler.explode(how, ["released while unwinding"])
        assert sampler.bombs_dropped() == bombs
    assert sampler.scale(2) == 4


def test_a_callbacks_arguments_and_result_are_converted(sampler):
    def callback(number, text, floats, data):
        assert (number, text, list(floats), data) == (1, "two", [3.0], b"four")
        return 1, ["a"], np.float32([1, 2, 3])[::2]

    number, texts, tensor = sampler.ask(callback)
    assert (number, texts, np.from_dlpack(tensor).tolist()) == (1.0, ["a"], [1, 3])
    assert [sampler.ask_small(lambda: -128), sampler.ask_small(lambda: True)] == [-128, 1]
    assert list(sampler.spread(lambda *values: values, [7, "a"])) == [7, "a", "Some(Value(int))"]


@pytest.mark.parametrize("result", [128, 1.0, "1", None])
def test_a_callbacks_result_must_fit(sampler, result):
    with pytest.raises(TypeError, match="expected int8, got"):
        sampler.ask_small(lambda: result)


def test_a_callback_can_be_kept_and_is_released(sampler):
    def callback():
        return "kept"

    before = sys.getrefcount(callback)
    assert sampler.keep(callback) is None
    assert sys.getrefcount(callback) > before
    assert sampler.function(lambda: "another")() == "another"
    assert sampler.keep()() == "kept"
    gc.collect()
    assert sys.getrefcount(callback) == before
