import copy
import ctypes
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from dask.base import tokenize
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support.adapters import EPSILONS, LAYOUTS, assert_close, laid_out, rms, samples, tensor

import pyruntime as rt
from pyruntime.adapters import to_ufunc

FLOAT32 = samples(dtypes=["float32"])
OUT_LAYOUTS = st.sampled_from([name for name in LAYOUTS if name not in ("read-only", "broadcast")])
computes_extents = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="older versions need out="
)


@pytest.fixture(scope="module")
def normalize(norm):
    return to_ufunc(norm.rms64, norm.rms32)


def test_it_is_a_real_ufunc(normalize):
    assert type(normalize) is np.ufunc
    assert (normalize.signature, normalize.types) == ("(n),()->(n)", ["fd->f", "dd->d"])
    assert normalize.__name__ == "rms64"
    assert "root mean square" in normalize.__doc__


@given(samples(), EPSILONS)
def test_the_example_matches_numpy(normalize, x, eps):
    found = normalize(x, eps)
    assert found.dtype == x.dtype
    assert_close(found, rms(x, eps))


@given(samples(), OUT_LAYOUTS, st.integers(0, 2))
def test_any_axis_goes_into_any_out(normalize, x, layout, axis):
    axis %= x.ndim
    out = laid_out(np.zeros_like(x), layout)
    assert normalize(x, 0.1, out=out, axes=[axis, (), axis]) is out
    assert_close(out, np.moveaxis(rms(np.moveaxis(x, axis, -1), 0.1), -1, axis))


def test_numbers_broadcast(normalize):
    x, eps = np.arange(6.0).reshape(2, 3), np.array([[1.0], [2.0], [3.0]])
    assert_close(normalize(x, eps), rms(x, eps[..., None]))


@pytest.mark.parametrize(
    ("dtype", "promoted"),
    [("float16", "float32"), ("int16", "float32"), ("int32", "float64"), (">f8", "float64")],
)
def test_dtypes_are_promoted_to_the_narrowest_loop(normalize, dtype, promoted):
    x = np.array([1, 2, 3], dtype)
    assert normalize(x, 0.1).dtype == promoted
    assert_close(normalize(x, 0.1), rms(x, 0.1))


def test_dtypes_are_not_demoted_unasked(norm):
    narrow = to_ufunc(norm.rms32)
    with pytest.raises(TypeError, match="not supported for the input types"):
        narrow(np.ones(2), 0.1)
    assert narrow(np.ones(2), 0.1, signature="fd->f").dtype == "float32"


@given(FLOAT32, OUT_LAYOUTS)
def test_a_kernel_that_takes_strides_gets_them(kernels, x, layout):
    out = laid_out(np.zeros_like(x), layout)
    assert_array_equal(to_ufunc(kernels.reverse)(x, out=out), x[..., ::-1])


@given(samples(ranks=(2, 4), dtypes=["complex64"]), OUT_LAYOUTS)
def test_matrices_are_made_dense(kernels, x, layout):
    expected = x.swapaxes(-1, -2)
    out = laid_out(np.zeros_like(expected), layout)
    assert_array_equal(to_ufunc(kernels.transpose)(x, out=out), expected)


def test_strides_need_not_be_whole_elements():
    def conjugate(x: tensor("(n,), complex64"), out: tensor("(n,), complex64, writable")) -> None:
        out[:] = x.conj()

    records = np.zeros(3, [("z", "complex64"), ("other", "float32")])
    to_ufunc(conjugate)(np.array([1j, 2j, 3j], "complex64"), out=records["z"])
    assert records.tolist() == [(-1j, 0), (-2j, 0), (-3j, 0)]


@pytest.mark.parametrize(
    ("source", "target"),
    [(np.s_[:], np.s_[:]), (np.s_[:, 1:], np.s_[:, :-1]), (np.s_[:-1], np.s_[1:])],
)
def test_an_output_may_overlap_an_input(kernels, source, target):
    data = np.arange(16, dtype="float32").reshape(4, 4)
    expected = data[source][:, ::-1].copy()
    assert_array_equal(to_ufunc(kernels.reverse)(data[source], out=data[target]), expected)


def test_an_output_may_be_its_input_along_another_axis(kernels):
    data = np.arange(9, dtype="float32").reshape(3, 3)
    expected = data[::-1].T.copy()
    assert_array_equal(to_ufunc(kernels.reverse)(data, out=data, axes=[0, 1]), expected)


def test_tensors_of_no_axes_make_a_plain_ufunc(kernels):
    subtract = to_ufunc(kernels.subtract_cells)
    x = np.array([9, 2, 3], "float32")
    assert subtract.signature is None
    assert subtract.reduce(x) == 4
    assert_array_equal(subtract(x, np.float32(1), out=x), [8, 1, 2])


def test_a_read_only_out_is_refused(normalize):
    with pytest.raises(ValueError, match="read-only"):
        normalize(np.ones(2), 0.1, out=laid_out(np.ones(2), "read-only"))


@given(FLOAT32)
def test_a_scalar_result_is_an_output(kernels, x):
    dot = to_ufunc(kernels.dot)
    assert_array_equal(dot(x, x), (x * x).sum(-1))
    assert_array_equal(dot(x, x, axis=0, keepdims=True), (x * x).sum(0, keepdims=True))


def test_a_function_of_numbers_has_the_methods_of_a_ufunc(kernels):
    subtract, x = to_ufunc(kernels.subtract), np.array([9, 2, 3])
    assert_array_equal(subtract.accumulate(x), np.subtract.accumulate(x))
    assert_array_equal(subtract.outer(x, x), np.subtract.outer(x, x))
    assert_array_equal(subtract(x, 1, where=x > 2, out=np.zeros(3, int)), [8, 0, 2])
    assert to_ufunc(kernels.is_tenth)([0.1, 0.2]).tolist() == [True, False]


def test_an_updated_tensor_is_an_input_and_an_output(kernels):
    add = to_ufunc(kernels.add_reversed, inplace="y")
    x, y = np.array([[1, 2], [3, 4]], "float32"), np.array([10, 20], "float32")
    assert add.signature == "(n),(n),()->(n)"
    assert_array_equal(add(x, y, np.float32(2)), [[14, 22], [18, 26]])
    assert_array_equal(y, [10, 20])
    add(y, y, np.float32(1), out=y)
    assert_array_equal(y, [30, 30])


@computes_extents
@given(FLOAT32)
def test_extents_are_computed_for_several_outputs(kernels, x):
    twice, sums, count = to_ufunc(kernels.spread)(x)
    assert_array_equal(twice, x.repeat(2, -1))
    assert_array_equal(sums, np.insert(x.cumsum(-1), 0, 0, -1))
    assert_array_equal(count, np.full(x.shape[:-1], x.shape[-1]))


@computes_extents
def test_extents_are_checked_even_with_no_rows(kernels):
    differences = to_ufunc(kernels.differences)
    with pytest.raises(ValueError, match="'out' expects an extent of n - 1, which is 2, got 3"):
        differences(np.ones((0, 3), "float32"), out=np.ones((0, 3), "float32"))
    with pytest.raises(ValueError, match="0 or more, but n - 1 is -1"):
        differences(np.ones(0, "float32"))


def test_fixed_extents(kernels):
    cross, axes = to_ufunc(kernels.cross), np.eye(3, dtype="float32")
    assert cross.signature == "(3),(3)->(3)"
    assert_array_equal(cross(axes, axes[0]), np.cross(axes, axes[0]))
    with pytest.raises(ValueError, match="size 2 is different from 3"):
        cross(axes[:, :2], axes[:, :2])


def test_an_open_extent_comes_from_out_or_from_shapes(kernels):
    x = np.array([1, 2, 3], "float32")
    assert to_ufunc(kernels.head)(x, out=np.empty(4, "float32")).tolist() == [1, 2, 3, 0]
    assert to_ufunc(kernels.head, shapes={"out": (2,)})(x).tolist() == [1, 2]
    with pytest.raises(ValueError, match="core dimension 0 unspecified"):
        to_ufunc(kernels.head)(x)


def test_a_partial_fixes_parameters(kernels):
    affine = to_ufunc(partial(kernels.affine, bias=None, most=5, times=3, sign="-"))
    assert affine(np.array([1, 2], "float32")).tolist() == [-3, -5]
    assert to_ufunc(partial(kernels.subtract, 10))([1, 2]).tolist() == [9, 8]


def test_a_partial_fixes_a_python_functions_keywords():
    def line(x: float, slope: float, *, offset: float = 0) -> float:
        return slope * x + offset

    assert to_ufunc(partial(line, slope=2, offset=5))([1, 2]).tolist() == [7, 9]


def test_an_error_ends_the_loop(kernels):
    half, x = to_ufunc(kernels.half), np.ones((2000, 10), "float32")[::2, ::2]
    x[1, 2] = -4
    before = kernels.calls_of_half()
    with pytest.raises(kernels.Negative, match="-4 is negative"):
        half(x)
    assert kernels.calls_of_half() - before == 8
    assert half(4) == 2


def test_the_numbers_of_every_row_are_checked(kernels):
    times = to_ufunc(kernels.times_few)
    assert times(np.int8(5), [1, 2, 1, 2]).tolist() == [5, 10, 5, 10]
    with pytest.raises(TypeError, match=r"no member of kernels\.Few"):
        times(np.int8(5), [1, 2, 1, 3])


def test_an_error_stays_on_its_own_thread(normalize):
    x = np.ones((2000, 8))

    def attempt(eps):
        try:
            return normalize(x, eps)[-1, -1]
        except ValueError as error:
            return str(error)

    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(attempt, [3, -1] * 20))
    assert outcomes == [0.5, "expected a positive eps, got -1"] * 20


def test_the_gil_is_released_even_for_one_element(kernels):
    threads = []
    note = partial(kernels.after_thread, callback=lambda: threads.append(threading.get_ident()))
    assert to_ufunc(note)(3.0) == 3
    assert len(threads) == 1
    assert threads != [threading.get_ident()]


def test_a_python_function_may_return_arrays_and_cannot_change_its_inputs():
    def split(x: tensor("(n,), float64")) -> tuple[tensor("(n,), float64"), int]:
        x += 1
        return x[::-1], len(x)

    x = np.array([[1.0, 2], [3, 4]])
    flipped, count = to_ufunc(split)(x)
    assert (flipped.tolist(), count.tolist()) == ([[3, 2], [5, 4]], [2, 2])
    assert x.tolist() == [[1, 2], [3, 4]]


def test_a_result_of_another_shape_is_an_error():
    def positive(x: tensor("(n,), float64")) -> tensor("float64"):
        return x[x > 0]

    ufunc = to_ufunc(positive, shapes={"return": ("n",)})
    assert ufunc([1.0, 2]).tolist() == [1, 2]
    with pytest.raises(ValueError, match="an extent of 2 on axis 0, got 1"):
        ufunc([1.0, -2])


def test_a_python_exception_comes_out_as_itself():
    raised = KeyError("mine")

    def fail(a: float, b: float) -> float:
        raise raised

    ufunc, x = to_ufunc(fail), np.ones(3)
    for use in ufunc.reduce, ufunc.accumulate, partial(ufunc.outer, x), partial(ufunc.at, x, 0):
        with pytest.raises(KeyError) as caught:
            use(x if use in (ufunc.reduce, ufunc.accumulate) else 1.0)
        assert caught.value is raised


def test_a_function_from_ctypes():
    cos = ctypes.CDLL("libm.so.6")["cos"]
    cos.argtypes, cos.restype = [ctypes.c_double], ctypes.c_double
    assert_close(to_ufunc(cos)([0.0, 1]), np.cos([0.0, 1]))


def test_it_pickles_and_other_ufuncs_still_do(normalize):
    for twin in pickle.loads(pickle.dumps(normalize)), copy.deepcopy(normalize):
        assert twin.types == normalize.types
        assert_close(twin([3.0, 4], 0.1), rms([3, 4], 0.1))
    assert pickle.loads(pickle.dumps(np.add)) is np.add


def test_under_dask(normalize, kernels):
    x = np.arange(24, dtype="float32").reshape(6, 4)
    lazy = da.from_array(x, chunks=(2, 4))
    assert isinstance(normalize(lazy, 0.1), da.Array)
    assert_close(normalize(lazy, 0.1).compute(), rms(x, 0.1))
    assert_array_equal(to_ufunc(kernels.half)(lazy).compute(), x / 2)


def test_dask_tells_two_ufuncs_of_one_name_apart(norm):
    small, large = (to_ufunc(partial(norm.rms64, eps=eps)) for eps in (0.1, 9.0))
    assert tokenize(small) == tokenize(small) != tokenize(large)
    x = np.ones((2, 2))
    lazy = da.from_array(x, chunks=(1, 2))
    assert_close((small(lazy) - large(lazy)).compute(), rms(x, 0.1) - rms(x, 9.0))


def test_pandas_does_not_take_it_for_numpys_ufunc_of_that_name():
    def add(a: int, b: int) -> int:
        return 10 * a + b

    series = xr.DataArray([1, 2]).to_series()
    assert to_ufunc(add)(series, 3).tolist() == [13, 23]


def test_under_xarray(normalize, kernels):
    table = xr.DataArray(np.arange(6.0).reshape(2, 3), dims=("time", "place"))
    xr.testing.assert_equal(to_ufunc(kernels.half)(table), table / 2)
    core = {"input_core_dims": [["time"], []], "output_core_dims": [["time"]]}
    found = xr.apply_ufunc(normalize, table.chunk(place=1), 0.1, dask="allowed", **core)
    assert_close(found.values, rms(table.values.T, 0.1))


def test_a_python_kernel_leaves_numpy_nothing_to_warn_of():
    def quietly(x: float) -> float:
        with np.errstate(all="ignore"):
            return float(np.float64(x) / 0)

    with np.errstate(all="raise"):
        assert_array_equal(to_ufunc(quietly)(np.ones(2)), [np.inf, np.inf])


def test_inplace_numbers_are_read_before_any_is_written():
    source = """
    #include <anyrt/plugin.h>
    #define NUMBER TensorOf("(), float64, writable")
    ANYRT_FUNCTION(None, bump, (NUMBER, a), (NUMBER, b)) {
      *(double *)a->data += 1;
      *(double *)b->data += 2;
      return 0;
    }
    ANYRT_PLUGIN(bumps, bump);
    """
    module = rt.load(rt.build(source))
    a, b = np.array([1.0, 2.0]), np.array([10.0, 20.0])
    to_ufunc(module.bump, inplace=("a", "b"))(a, b, out=(b, a))
    rt.unload(module)
    assert (a.tolist(), b.tolist()) == ([12, 22], [2, 3])
