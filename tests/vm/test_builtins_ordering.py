"""unique, nonzero and the sorts, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal
from support import NUMPY_1

import pyruntime as rt

unique, nonzero = (rt.get_function(f"relax.run.{name}") for name in ("unique", "nonzero"))
sort, argsort, argsort_nms, topk = (
    rt.get_function(f"tvm.contrib.sort.{name}")
    for name in ("sort", "argsort", "argsort_nms", "topk")
)

REAL = list("?bhiqBHIQefd")
FLOAT8 = "e3m4 e4m3 e4m3b11fnuz e4m3fn e4m3fnuz e5m2 e5m2fnuz e8m0fnu"
NARROW = ["bfloat16", "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]
NARROW += [f"float8_{name}" for name in FLOAT8.split()]


@st.composite
def tensors(draw, dtypes, min_dims=0):
    """Arrays that repeat a few values, in either order of axes."""
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    special = [0.0, -0.0, np.nan, np.inf] if dtype.kind in "fc" else [0]
    values = draw(
        st.lists(arrays.from_dtype(dtype) | st.sampled_from(special), min_size=1, max_size=6)
    )
    shape = arrays.array_shapes(min_dims=min_dims, max_dims=3, min_side=0, max_side=5)
    array = draw(arrays.arrays(dtype, shape, elements=st.sampled_from(values), fill=st.nothing()))
    return array.T if draw(st.booleans()) else array


def axes(array):
    return st.integers(-array.ndim, array.ndim - 1)


def same(found, expected):
    assert_array_equal(np.asarray(found), expected, strict=True)


def call(demo, data, function, x, *rest):
    """Calls with tensor objects or bare DLTensors, as Hypothesis chooses."""
    if data.draw(st.booleans()):
        return demo.call_bare(function, x.copy(order="C"), *rest)
    return function(x, *rest)


@given(tensors([*REAL, "F", "D"]), st.data())
def test_nonzero_follows_numpy(demo, x, data):
    same(call(demo, data, nonzero, x), np.stack(np.atleast_1d(x).nonzero()))


@pytest.mark.skipif(NUMPY_1, reason="NumPy 1 differs in NaNs and the inverse's shape")
@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize("along_axis", [False, True])
@given(data=st.data(), wanted=st.tuples(*[st.booleans()] * 3))
def test_unique_follows_numpy(demo, ordered, along_axis, data, wanted):
    x = data.draw(tensors([*REAL, "F", "D"], min_dims=int(along_axis)))
    if x.dtype.kind == "c":  # NumPy's order among complex NaNs depends on which part is one
        x = np.where(np.isnan(x), x.dtype.type(np.nan), x)
    axis = [data.draw(axes(x))] if along_axis else []
    if along_axis and x.dtype == np.float16:  # whose slices NumPy misorders if they hold NaNs
        x = np.nan_to_num(x)
    values, first, inverse, counts = np.unique(x, True, True, True, *axis)
    if not ordered:
        order = first.argsort()
        values, first, counts = values.take(order, *axis), first[order], counts[order]
        inverse = order.argsort()[inverse]
    expected = [
        values,
        *(a for a, want in zip((first, inverse, counts), wanted, strict=True) if want),
    ]
    found = call(demo, data, unique, x, ordered, *wanted, *axis)
    for pair in zip(found if any(wanted) else [found], expected, strict=True):
        same(*pair)


def stable_order(x, axis, ascending):
    if ascending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


@given(tensors(REAL, min_dims=1), st.booleans(), st.sampled_from("iqfd"), st.data())
def test_sort_and_argsort_are_numpys_stable_sort(demo, x, ascending, index_dtype, data):
    axis = data.draw(axes(x))
    values, indices = np.empty(x.shape, x.dtype), np.empty(x.shape, index_dtype)
    call(demo, data, sort, x, values, axis, ascending)
    call(demo, data, argsort, x, indices, axis, ascending)
    order = stable_order(x, axis, ascending)
    same(indices, order.astype(index_dtype))
    assert values.tobytes() == np.take_along_axis(x, order, axis).tobytes()


@given(tensors(REAL, min_dims=1), st.booleans(), st.data())
def test_topk_is_the_start_of_the_sort(demo, x, ascending, data):
    axis = data.draw(axes(x))
    k = data.draw(st.integers(0, x.shape[axis]))
    order = stable_order(x, axis, ascending).take(range(k or x.shape[axis]), axis)
    expected = {"values": np.take_along_axis(x, order, axis), "indices": order}
    for which in ("both", "values", "indices"):
        wanted = [array for name, array in expected.items() if which in (name, "both")]
        outputs = [np.empty(array.shape, array.dtype) for array in wanted]
        call(demo, data, topk, x, *outputs, k, axis, which, ascending)
        for pair in zip(outputs, wanted, strict=True):
            same(*pair)


def test_topk_of_more_than_there_are_fills_its_output():
    values, indices = np.full(4, 9.0), np.full(4, 9)
    topk(np.array([1.0, 2.0]), values, indices, 4, 0, "both", False)
    assert (values.tolist(), indices.tolist()) == ([2, 1, 0, 0], [1, 0, -1, -1])


def test_argsort_nms_clamps_its_counts():
    x, out = np.tile(np.float32([3, 2, 1]), (4, 1)), np.empty((4, 3), np.int32)
    argsort_nms(x, np.int32([2, 3, 2**31 - 1, -5]), out, 1, True)
    assert out.tolist() == [[1, 0, 2], [2, 1, 0], [2, 1, 0], [0, 1, 2]]


def test_a_sort_may_be_in_place():
    x = np.array([[3, 1], [2, 4], [1, 0]])
    sort(x, x, 0, True)
    assert x.tolist() == [[1, 0], [2, 1], [3, 4]]


@pytest.mark.parametrize("name", ["float16", *NARROW])
def test_every_value_of_a_narrow_float_is_read_as_numpy_reads_it(name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    bits = np.arange(2 ** ml_dtypes.finfo(dtype).bits).astype(f"u{dtype.itemsize}")
    x = rt.get_function("runtime.TVMTensorCreateView")(bits, bits.shape, rt.DataType(name), 0)
    with np.errstate(invalid="ignore"):
        wide = bits.view(dtype).astype(np.float64)
    same(unique(x, True, False, True, False)[1], np.unique(wide, return_inverse=True)[1])
    same(nonzero(x), np.stack(wide.nonzero()))


X, OUT = np.ones((2, 3), np.float32), np.ones((2, 3), np.int32)


@pytest.mark.parametrize(
    ("kind", "message", "function", "arguments"),
    [
        *((ValueError, "no axis", unique, (X, 1, 0, 0, 0, a)) for a in (2, -3, 2**32, -(2**63))),
        *((ValueError, "no axis", argsort, (X, OUT, a, True)) for a in (2, -3, 2**32)),
        (ValueError, "no axis", sort, (np.array(1), np.array(1), 0, True)),
        (ValueError, "input's shape", argsort, (X, OUT[:1], 1, True)),
        (ValueError, "input's shape", sort, (X, X.ravel(), 1, True)),
        (ValueError, "4611686018427387904 along", topk, (X, OUT, 2**62, 1, "indices", True)),
        (TypeError, "output of float32", sort, (X, OUT, 1, True)),
        (TypeError, "indices of int32", argsort, (X, OUT.astype(np.int8), 1, True)),
        (TypeError, "complex", argsort, (X.astype(complex), OUT, 1, True)),
        (TypeError, "writable", argsort, (X, np.broadcast_to(OUT, (2, 3)), 1, True)),
        (ValueError, "2 counts, got 3", argsort_nms, (X, OUT[0], OUT, 1, True)),
        (ValueError, "two outputs and 'both'", topk, (X, OUT, 3, 1, "both", True)),
        (ValueError, "two outputs and 'both'", topk, (X, X, 1, 3, 1, "both", True)),
        (TypeError, "6 or 7 arguments", topk, (X, OUT, 3)),
    ],
)
def test_bad_arguments_are_refused(no_leaks, kind, message, function, arguments):
    with pytest.raises(kind, match=message):
        function(*arguments)
