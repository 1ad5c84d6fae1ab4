"""What ONNX specifies and its node tests leave out. Each model is in ONNX's own notation."""

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.onnx_graphs import Compiled

import pyruntime as rt


@pytest.fixture
def parsed(tmp_path):
    def parsed(text, opset=21, ir=10):
        head = f'<ir_version: {ir}, opset_import: ["": {opset}, "local": 1]> main '
        onnx.save(onnx.parser.parse_model(head + text), tmp_path / "model.onnx")
        return Compiled(tmp_path / "model.onnx")

    return parsed


def function(text, opset=21):
    return f'<domain: "local", opset_import: ["": {opset}, "local": 1]> {text}'


LEAKY = "Leaky <slope: float = 0.5> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }"


def test_a_local_function_has_its_defaults_and_its_own_opset(parsed):
    graph = """(float[2] x) => (float[2] a, float[2] b, float[2] c) {
        a = local.Leaky(x)
        b = local.Leaky<slope = 0.25>(x)
        c = local.Older(x)
    }"""
    older = function("Older (x) => (y) { y = Relu(x) }", opset=20)
    results = parsed(graph + function(LEAKY) + older)(np.float32([-1, 1]))
    assert_array_equal(results, [[-0.5, 1], [-0.25, 1], [0, 1]])


def test_a_default_that_may_or_may_not_apply_is_refused(parsed):
    outer = function("Outer <given> (x) => (y) { y = local.Leaky<slope: float = @given>(x) }")
    with pytest.raises(rt.BuildError, match="no default to 'slope' of Leaky"):
        parsed("(float[2] x) => (float[2] y) { y = local.Outer(x) }" + outer + function(LEAKY))


def test_a_small_variance_beside_a_large_mean_is_kept(parsed, normal):
    model = parsed("""(float[1, 1, 1, 64] x, double[1, 1, 1, 64] wide, float[] any_rank)
        => (float[] a, float[] b, float[] c, float[] d, double[] e, double[] f,
            float[] m, float[] n)
        <float[1] one = {1}, float[1] zero = {0}, double[1] one64 = {1}, double[1] zero64 = {0}> {
        a, m = LayerNormalization<epsilon = 0.0>(x, one)
        b, n = LayerNormalization<epsilon = 0.0, axis = 1>(any_rank, one)
        c = GroupNormalization<epsilon = 0.0, num_groups = 1>(x, one, zero)
        d = MeanVarianceNormalization(x)
        e = LayerNormalization<epsilon = 0.0>(wide, one64)
        f = GroupNormalization<epsilon = 0.0, num_groups = 1>(wide, one64, zero64)
    }""")
    x = 1000 + normal(1, 1, 1, 64) / 10
    wide = x.astype("float64")
    *results, mean, other_mean = model(x, wide, x)
    for result in results:
        allowed = 1e-9 if result.dtype == "float64" else 3e-3  # float32's step at 1000 is 6e-5
        assert_allclose(result, (wide - wide.mean()) / wide.std(), rtol=0, atol=allowed)
    assert_allclose([mean, other_mean], np.full((2, 1, 1, 1, 1), wide.mean()), rtol=1e-6)


def test_narrow_types_do_not_spoil_a_result_that_fits(parsed):
    model = parsed("""(float[3] f, int16[3] i, int32[2] large, int32[2] sides)
        => (float[?] a, int16[?] b, int32[1] mean, int32[1] log, int32[1] length)
        <int64 first = {0}, int64 second = {1}, int64 third = {2}> {
        f0 = Gather(f, first) f1 = Gather(f, second) f2 = Gather(f, third)
        i0 = Gather(i, first) i1 = Gather(i, second) i2 = Gather(i, third)
        a = Range(f0, f1, f2)
        b = Range(i0, i1, i2)
        mean = ReduceMean(large)
        log = ReduceLogSum(large)
        length = ReduceL2(sides)
    }""")
    bounds = np.float32([0.1, 0.4, 0.1]), np.int16([-20000, 20000, 10000])
    floats, integers, *reduced = model(*bounds, np.int32([2e9, 2e9]), np.int32([30000, 40000]))
    assert_allclose(floats, [0.1, 0.2, 0.3], rtol=1e-6)
    assert_array_equal(integers, [-20000, -10000, 0, 10000])
    assert_array_equal(reduced, [[2e9], [22], [50000]])


def test_no_turns_and_no_rows_keep_their_axes(parsed, normal):
    model = parsed("""(int64 turns, float[3] x, float[t, 3] rows, float[t, 2, 3] steps,
                       float[1, 3, 3] w) => (float[] a, float[] b, float[] c, float[] d) {
        last, a = Loop(turns, "", x) <body = turn (int64 i, bool go, float[3] s)
            => (bool again, float[3] next, float[3] item) {
            again = Identity(go) next = Add(s, s) item = Identity(s)
        }>
        total, b = Scan(x, rows) <num_scan_inputs = 1, body = row (float[3] s, float[3] e)
            => (float[3] next, float[3] item) { next = Add(s, e) item = Identity(next) }>
        c = RNN<hidden_size = 3>(steps, w, w)
        d = LRN<size = 3>(steps)
    }""")
    results = model(np.array(0), normal(3), normal(0, 3), normal(0, 2, 3), normal(1, 3, 3))
    assert [result.shape for result in results] == [(0, 3), (0, 3), (0, 1, 2, 3), (0, 2, 3)]


def test_a_sum_over_one_axis_by_the_size_of_all_is_no_mean(parsed, normal):
    parsed("""(float[2, 3] x) => (float[2, 3] y) <int64[1] last = {-1}, float small = {0.00001}> {
        squares = Mul(x, x) sum = ReduceSum(squares, last)
        size = Size(squares) count = Cast<to = 1>(size)
        part = Div(sum, count) padded = Add(part, small) root = Sqrt(padded) y = Div(x, root)
    }""").check(normal(2, 3))


def test_an_old_subgraph_lists_its_constants_as_inputs(parsed):
    graph = """(int64 turns, bool start, float x) => (float y) {
        y = Loop(turns, start, x) <body = turn (int64 i, bool go, float s, float k = {2.0})
            => (bool again, float next) { again = Identity(go) next = Mul(s, k) }>
    }"""
    assert parsed(graph, opset=8, ir=3)(np.array(3), np.array(True), np.array(1, "f")) == [8]


def test_a_batch_of_numbers_is_normalized(parsed, normal):
    model = parsed("(float[3] x, float[1] s) => (float[3] y) { y = BatchNormalization(x,s,s,s,s) }")
    model.check(normal(3), np.float32([2]))
