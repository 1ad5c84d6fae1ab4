"""test_to_jax.py runs these in a process of their own."""

import inspect
import pickle
from functools import partial

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support.adapters import EPSILONS, assert_close, rms, samples, tensor

from pyruntime.adapters import to_jax

ROW = np.array([1, 2, 3], "float32")
# What a failed call raises depends on whether JAX has run the computation before.
FAILURE = jax.errors.JaxRuntimeError, ValueError
enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64  # as in JAX 0.6


@pytest.fixture(scope="module")
def by_dtype(norm):
    return {"float32": to_jax(norm.rms32), "float64": to_jax(norm.rms64)}


@settings(max_examples=40)
@given(samples(), EPSILONS, st.integers(0, 2))
def test_the_example_matches_numpy_along_any_axis(by_dtype, x, eps, axis):
    def normalize(x):
        function = partial(by_dtype[x.dtype.name], eps=eps)
        for _ in range(x.ndim - 1):
            function = jax.vmap(function)
        return function(jnp.moveaxis(x, axis % x.ndim, -1))

    with enable_x64(True):
        assert_close(jax.jit(normalize)(x), rms(np.moveaxis(x, axis % x.ndim, -1), eps))


def test_the_call_is_xlas_own(by_dtype):
    lowered = jax.jit(jax.vmap(by_dtype["float32"])).lower(np.ones((4, 3), "float32")).as_text()
    assert "custom_call @anyrt_call" in lowered
    assert "callback" not in lowered
    assert "while" not in lowered


def test_vmap_over_some_arguments(kernels, by_dtype):
    dot, table = to_jax(kernels.dot), np.arange(12, dtype="float32").reshape(4, 3)
    assert_array_equal(jax.vmap(dot, (None, 1))(ROW, table.T), table @ ROW)
    pairs = jax.vmap(jax.vmap(dot, (None, 0)), (0, None))
    assert_array_equal(jax.jit(pairs)(table, table[:2]), table @ table[:2].T)
    eps = np.array([0.5, 2], "float32")
    assert_close(jax.vmap(by_dtype["float32"], (None, 0))(ROW, eps), rms(ROW, eps[:, None]))


def test_several_outputs_with_computed_extents(kernels):
    twice, sums, count = jax.jit(jax.vmap(to_jax(kernels.spread)))(np.stack([ROW, -ROW]))
    assert twice[1].tolist() == [-1, -1, -2, -2, -3, -3]
    assert (sums[0].tolist(), count.tolist()) == ([0, 1, 3, 6], [3, 3])


def test_an_update_gives_a_new_array(kernels):
    add, y = to_jax(kernels.add_reversed, inplace="y"), jnp.array(ROW)
    assert add(y, y).tolist() == [4, 4, 4]
    assert jax.jit(lambda y: add(y, y), donate_argnums=0)(y + 0).tolist() == [4, 4, 4]
    assert jax.vmap(add, (0, None))(np.stack([ROW, 0 * ROW]), y).tolist() == [[4] * 3, [1, 2, 3]]
    assert y.tolist() == [1, 2, 3]


def test_defaults_keywords_and_optional_tensors(kernels):
    affine = to_jax(kernels.affine)
    assert str(inspect.signature(affine)) == "(x, bias=None, most=inf, *, times=2, sign='+')"
    assert affine(ROW).tolist() == [2, 4, 6]
    assert jax.jit(affine)(ROW, ROW, 7.0, times=2).tolist() == [3, 6, 7]
    assert jax.jit(affine, static_argnames="sign")(ROW, sign="-").tolist() == [-2, -4, -6]
    with pytest.raises(TypeError, match="too many positional"):
        affine(ROW, ROW, 7.0, 2)


def test_numbers_keep_their_64_bits(kernels):
    assert jax.jit(lambda: to_jax(kernels.is_tenth)(0.1))()
    subtract = to_jax(kernels.subtract)
    assert subtract(2**40 + 5, 2**40) == 5
    with pytest.raises(FAILURE, match=r"OverflowError: .* fits int32, got 1099511627776"):
        subtract(2**40, 0).block_until_ready()
    assert to_jax(kernels.half)(jnp.bfloat16(3)) == jax.jit(to_jax(kernels.half))(jnp.bfloat16(3))


def test_an_extent_from_an_argument_must_be_static(kernels):
    ramp = to_jax(kernels.ramp)
    assert jax.jit(ramp, static_argnames="n")(3).tolist() == [0, 1, 2]
    with pytest.raises(TypeError, match=r"'n' is an extent.*static_argnames"):
        jax.jit(ramp)(3)


def test_wrong_arguments_are_refused_while_tracing(kernels, by_dtype):
    dot = to_jax(kernels.dot)
    with pytest.raises(TypeError, match=r"'y' expects .*float32.*, got an array of int32"):
        dot(ROW, jnp.arange(3))
    with pytest.raises(TypeError, match=r"'y' expects .* got the shape \(2,\), where n is 3"):
        dot(ROW, ROW[:2])
    with pytest.raises(TypeError, match=r"'y' expects .*, got None"):
        dot(ROW, None)
    with pytest.raises(TypeError, match="'b' expects int, got an array of float32"):
        jax.jit(to_jax(kernels.subtract))(1, 0.5)
    with pytest.raises(TypeError, match=r"'x: .*' needs JAX's 64-bit mode; call jax.config"):
        by_dtype["float64"](np.ones(3))


def test_an_error_in_one_row_is_an_exception(kernels):
    half = jax.jit(jax.vmap(to_jax(kernels.half)))
    with pytest.raises(FAILURE, match=r"kernels.Negative: -2 is negative"):
        half(jnp.array([1.0, -2, 3])).block_until_ready()
    assert half(jnp.array([1.0, 2, 3])).tolist() == [0.5, 1, 1.5]


def test_the_numbers_of_every_row_are_checked(kernels):
    times = jax.vmap(to_jax(kernels.times_few), (0, None))
    assert times(jnp.array([1, 2, 3, 4]), 2).tolist() == [2, 4, 6, 8]
    with pytest.raises(FAILURE, match="'x' expects int8, got int 300"):
        times(jnp.array([1, 2, 3, 300]), 2).block_until_ready()
    add = jax.vmap(to_jax(kernels.add_reversed, inplace="y"), (None, None, 0))
    assert add(ROW, ROW, jnp.arange(4))[:, 0].tolist() == [1, 4, 7, 10]


def test_a_gradient_is_an_error(by_dtype):
    with pytest.raises(ValueError, match="cannot be differentiated"):
        jax.grad(lambda x: by_dtype["float32"](x).sum())(ROW)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "uint8", "bool", "complex64"])
def test_a_python_function_sees_any_dtype_and_rank(dtype):
    def count(x: tensor("device=cpu"), out: tensor("float32, writable")) -> int:
        assert x.dtype.name == dtype
        out[...] = x != 0
        x[...] = 0
        return x.ndim

    x = jnp.array([[[1, 0]], [[0, 1]]]).astype(dtype)
    marks, ranks = jax.vmap(to_jax(count, shapes={"out": lambda x: x.shape}))(x)
    assert (marks.tolist(), ranks.tolist()) == ([[[1, 0]], [[0, 1]]], [2, 2])
    assert_array_equal(x.astype(bool), marks)


def test_two_functions_of_one_name_stay_apart(norm):
    small, large = (to_jax(partial(norm.rms32, eps=eps)) for eps in (0.1, 9.0))
    assert_close(jax.jit(lambda x: small(x) + large(x))(ROW), rms(ROW, 0.1) + rms(ROW, 9.0))
    assert pickle.loads(pickle.dumps(small)) is small


def test_compiled_code_outlives_the_adapter(norm):
    compiled = jax.jit(to_jax(norm.rms32)).lower(ROW).compile()
    jax.clear_caches()
    assert_close(compiled(ROW), rms(ROW))


def test_a_call_of_an_unknown_adapter_is_an_error():
    call = jax.ffi.ffi_call("anyrt_call", jax.ShapeDtypeStruct((3,), "float32"))
    with pytest.raises(FAILURE, match="this process has no adapter 'absent'"):
        call(ROW, plan="absent", rank=np.int64(1)).block_until_ready()


def test_a_shape_that_does_not_follow_is_refused(kernels):
    with pytest.raises(TypeError, match=r"'out: .*does not follow.*shapes=\{'out'"):
        to_jax(kernels.head)
    assert to_jax(kernels.head, shapes={"out": ("n + 1",)})(ROW).tolist() == [1, 2, 3, 0]
