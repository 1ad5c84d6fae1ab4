"""The operators beside the products, compared with ONNX Runtime or NumPy."""

import itertools
import math

import numpy as np
import pytest
from onnx import TensorProto
from support import NUMPY_1
from support.onnx_graphs import IS_OLD_ONNX_RUNTIME, Graph, layouts

SPECIAL = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 1e-38, 3e38, -3e38, 88.7, 89, -104])


@pytest.mark.parametrize(
    ("operator", "exact"),
    [
        ("Exp", np.exp),
        ("Log", np.log),
        ("Tanh", np.tanh),
        ("Erf", np.vectorize(math.erf)),
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x))),
        ("Softplus", lambda x: np.logaddexp(0, x)),
    ],
)
def test_fast_functions_are_within_a_few_units(compiled, random, each_width, operator, exact):
    g = Graph()
    model = compiled(g, getattr(g, operator)(g.input()))
    anything = random.integers(0, 2**32, 50_000, "uint32").view("float32")
    x = np.concatenate([SPECIAL, anything, np.linspace(-12, 12, 50_000, dtype="float32")])
    with np.errstate(all="ignore"):
        expected = exact(x.astype("float64")).astype("float32")
    np.testing.assert_allclose(model(x)[0], expected, rtol=6e-7, atol=3e-38)


def test_activations(compiled, normal):
    g = Graph(opset=20)
    x = g.input()
    names = "Relu LeakyRelu Elu Selu Celu HardSigmoid HardSwish Gelu Mish Softsign Round Sign Abs"
    model = compiled(
        g, *(getattr(g, name)(x) for name in names.split()), g.Gelu(x, approximate="tanh")
    )
    model.check(3 * normal(1000))
    assert np.isnan(model(np.float32([np.nan]))[0]).all()


def test_formulas_broadcast(compiled, normal, random):
    g = Graph()
    a, b, c = g.input(), g.input(), g.input()
    shared = g.Mul(a, b)
    chosen = g.Where(g.Less(shared, c), g.Sigmoid(shared), g.Cast(g.Greater(b, 0.0), to=1))
    many = g.Sum(*(g.Mul(a, normal(1)) for _ in range(3)), *(g.Cos(g.Neg(b)) for _ in range(40)))
    model = compiled(g, shared, g.Add(chosen, np.ones((1, 1, 1, 1, 1), "float32")), many)
    for shapes in itertools.product([(), (3, 1, 700), (1, 4, 1)], repeat=3):
        for inputs in zip(
            *(
                layouts(np.asarray(normal(*shape)), random) if shape else [np.asarray(normal())]
                for shape in shapes
            ),
            strict=False,
        ):
            model.check(*inputs)
    model.check(normal(0, 3), normal(3), normal(1))


def test_a_formula_of_many_inputs(compiled, normal):
    g = Graph()
    model = compiled(g, g.Sum(*(g.input() for _ in range(25))))
    model.check(*(normal(5) for _ in range(25)))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
def test_integers_wrap_and_never_trap(compiled, dtype):
    g = Graph()
    a, b = g.input(dtype), g.input(dtype)
    model = compiled(g, g.Mul(a, b), g.Div(a, b), g.Mod(a, b), g.Mod(a, b, fmod=1))
    limits = np.iinfo(dtype)
    numbers = [n for n in (limits.min, limits.max, -7, -1, 1, 2, 7) if n >= limits.min]
    pairs = [(x, y) for x in numbers for y in numbers if y]

    def truncated(x, y):
        return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)

    exact = [(x * y, truncated(x, y), x % y, x - truncated(x, y) * y) for x, y in pairs]
    wrapped = [[(n - limits.min) % 2**limits.bits + limits.min for n in row] for row in exact]
    assert np.transpose(model(*np.array(pairs, dtype).T)).tolist() == wrapped
    with pytest.raises(ZeroDivisionError, match="Div node"):
        model(np.ones(20, dtype), np.arange(20, dtype=dtype))


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_reductions(compiled, normal, random, dtype):
    g = Graph()
    x = g.input(dtype)
    outputs = []
    for count in range(4):
        for axes in itertools.combinations(range(-3, 0), count):
            for name in ("Sum", "Max", "Mean", "L1"):
                outputs.append(
                    getattr(g, f"Reduce{name}")(x, list(axes), keepdims=len(outputs) % 3 % 2)
                )
    for axis in range(3):
        outputs += [g.ArgMax(x, axis=axis), g.ArgMin(x, axis=axis, select_last_index=1, keepdims=0)]
        outputs += [g.CumSum(x, axis), g.CumSum(x, axis, exclusive=1, reverse=1)]
        outputs += g.TopK(x, [1], axis=axis, outputs=2)
    model = compiled(g, *outputs)
    for shape in ((1, 1, 1), (2, 3, 5), (40, 1, 300), (600, 17, 2)):
        for array in layouts((normal(*shape) * 9).round().astype(dtype), random):
            model.check(array)


def test_a_long_sum_keeps_its_digits(compiled):
    g = Graph()
    x = g.input()
    model = compiled(g, g.ReduceMean(x, [0], keepdims=0), g.ReduceMean(x, keepdims=0))
    for result in model(np.full((1_000_000, 16), 0.1, "float32")):
        np.testing.assert_allclose(result, 0.1, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "int64", "uint8"])
def test_rearranging(compiled, normal, random, dtype):
    if dtype == "uint8" and IS_OLD_ONNX_RUNTIME:
        pytest.skip("this ONNX Runtime does not fill an output that is the input itself")
    g = Graph()
    x = g.input(dtype)
    outputs = [g.Transpose(x, perm=order) for order in itertools.permutations(range(3))]
    outputs += [g.Reshape(x, shape) for shape in ([-1], [0, -1], [2, -1, 1, 3], [-1, 2, 0])]
    outputs += [g.Concat(x, g.Tile(x, [1, 1, 1]), x, axis=axis) for axis in range(3)]
    outputs += [
        g.Tile(x, [2, 1, 3]),
        g.Expand(x, [2, 1, 1, 1]),
        *g.Split(x, num_outputs=3, outputs=3),
    ]
    outputs += [g.Gather(x, np.int32([[0, -1], [2, 1]]), axis=axis) for axis in range(3)]
    outputs += [g.Trilu(x, -1) if dtype != "uint8" else x, g.GatherND(x, [[1, -2], [0, 0]])]
    for mode in ("constant", "reflect", "edge", "wrap"):
        outputs.append(g.Pad(x, random.integers(0, 4, 6).tolist(), mode=mode))
    for _ in range(20):
        starts, ends = random.integers(-7, 8, (2, 3)).tolist()
        outputs.append(
            g.Slice(x, starts, ends, [2, 0, -2], random.choice([-2, -1, 1, 3], 3).tolist())
        )
    model = compiled(g, *outputs)
    for shape in ((6, 4, 4), (6, 70, 38)):
        for array in layouts(np.abs(normal(*shape) * 50).astype(dtype), random):
            model.check(array, tolerance=0)


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_pads_wider_than_the_axis(compiled, mode):
    if mode == "reflect" and NUMPY_1:
        pytest.skip("NumPy 1 loses the period of a pad that is wider than the axis")
    g = Graph()
    model = compiled(g, g.Pad(g.input("int64"), g.input("int64"), mode=mode))
    for extent, before, after in itertools.product(range(1, 5), (0, 1, 9), (0, 2, 10)):
        x = np.arange(extent)
        assert (
            model(x, np.array([before, after]))[0].tolist()
            == np.pad(x, (before, after), mode).tolist()
        )


def test_normalisations(compiled, normal, random, each_width):
    g = Graph(opset=17)
    x = g.input(shape=[None, 6, 37])
    centred = g.Sub(x, g.ReduceMean(x, axes=[2]))
    deviation = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), axes=[-1]), 1e-5))
    spelled = g.Add(g.Mul(g.Div(centred, deviation), normal(37)), normal(37))
    rms = g.Div(x, g.Sqrt(g.Add(g.ReduceMean(g.Mul(x, x), axes=[-1]), 1e-5)))
    assert "reduce" not in compiled(g, spelled, rms).library.imports
    outputs = [spelled, rms, g.LayerNormalization(x, normal(6, 37), axis=1)]
    outputs += [g.InstanceNormalization(x, normal(6), normal(6)), g.LpNormalization(x, axis=1)]
    outputs += [kind(x, axis=axis) for axis in range(3) for kind in (g.Softmax, g.LogSoftmax)]
    model = compiled(g, *outputs)
    for array in layouts(normal(5, 6, 37) * 4 + 10, random):
        model.check(array)


def test_old_opsets(compiled, normal):
    g = Graph(opset=9)
    x = g.input()
    outputs = (
        g.Softmax(x),
        g.LogSoftmax(x, axis=2),
        g.Clip(x, min=0.0),
        g.LeakyRelu(x),
        g.Dropout(x),
    )
    moved = (
        g.Slice(x, starts=[1], ends=[9]),
        g.Pad(x, pads=[1] * 8, value=2.0),
        g.Unsqueeze(x, axes=[4, 0]),
    )
    model = compiled(g, *outputs, *moved, g.Upsample(x, np.float32([1, 1, 2, 3])), g.LRN(x, size=3))
    model.check(normal(2, 3, 4, 5))


def test_resizing(compiled, normal, random):
    g = Graph()
    x = g.input()
    outputs = []
    coordinates = "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"
    for mode, coordinate in itertools.product(("nearest", "linear", "cubic"), coordinates):
        options = {
            "mode": mode,
            "coordinate_transformation_mode": coordinate,
            "nearest_mode": "floor",
        }
        outputs.append(g.Resize(x, "", np.float32([1, 1, 2, 0.7]), **options))
        outputs.append(g.Resize(x, "", "", [2, 5, 3, 23], **options))
    model = compiled(g, *outputs)
    for array in layouts(normal(2, 5, 9, 10), random):
        model.check(array, tolerance=1e-5)


def test_einsum(compiled, normal):
    g = Graph()
    a, b = g.input(shape=[2, 3, 4]), g.input(shape=[2, 4, 5])
    equations = "bij,bjk->bik", "...ij,...jk", "bij,cjk->kcb", "bij,bjk->", "abc,def->fa"
    outputs = [g.Einsum(a, b, equation=equation) for equation in equations]
    model = compiled(g, *outputs, g.Einsum(a, b, a, equation="bij,bjk,bil->kl"))
    model.check(normal(2, 3, 4), normal(2, 4, 5))


@pytest.mark.parametrize(("operator", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_recurrent_layers(compiled, normal, operator, gates, direction):
    g = Graph()
    count = 2 if direction == "bidirectional" else 1
    weights = [
        0.3 * normal(count, 5 * gates, 4),
        0.3 * normal(count, 5 * gates, 5),
        normal(count, 10 * gates),
    ]
    x, lengths, first = g.input(), g.input("int32"), g.input()
    options = {"hidden_size": 5, "direction": direction, "outputs": 3 if operator == "LSTM" else 2}
    extra = {"linear_before_reset": 1} if operator == "GRU" else {}
    layer = getattr(g, operator)
    model = compiled(
        g,
        *layer(x, *weights[:2], **options),
        *layer(x, *weights, lengths, first, **options, **extra),
    )
    model.check(normal(7, 3, 4), np.int32([7, 1, 4]), normal(count, 3, 5), tolerance=1e-5)


def test_branches_and_loops(compiled, normal):
    g, yes, no, body = Graph(), Graph(), Graph(), Graph()
    x, count = g.input(shape=[None]), g.input("int64", [])
    turn, _, a, b = body.input("int64", []), body.input("bool", []), body.input(), body.input()
    branches = {"then_branch": yes.graph(yes.Add(a, x)), "else_branch": no.graph(no.Neg(b))}
    chosen = body.If(body.Less(turn, 2), **branches)
    item = body.Mul(body.ReduceSum(chosen), body.Cast(turn, to=TensorProto.FLOAT))
    graph = body.graph(body.Less(turn, 20), body.Identity(b), chosen, item)
    model = compiled(g, *g.Loop(count, np.bool_(True), x, g.Abs(x), body=graph, outputs=3))
    for turns in (1, 2, 5, 100):
        model.check(normal(3), np.array(turns))
    first, _, items = model(np.float32([-1]), 0)
    assert (first.tolist(), len(items)) == ([-1], 0)


def test_quantized_weights_become_floats(compiled, normal, random):
    g = Graph()
    weights = g.DequantizeLinear(random.integers(-9, 9, (4, 3), "int8"), normal(3) ** 2, axis=1)
    x = g.DequantizeLinear(g.QuantizeLinear(g.input(), 0.1, np.uint8(99)), 0.1, np.uint8(99))
    model = compiled(g, g.MatMul(x, weights))
    assert "dense" in model.library.imports
    model.check(9 * normal(5, 4))


def test_scattering_and_selecting(compiled, normal, random):
    g = Graph()
    x = g.input()
    rows, places = np.int64([[1], [-1], [1]]), random.permutation(8).reshape(2, 4) % 4 - 2
    outputs = [g.ScatterND(x, rows, normal(3, 4), reduction=how) for how in ("add", "max")]
    outputs += [g.ScatterElements(x, places, normal(2, 4), axis=1, reduction="mul")]
    outputs += [
        g.GatherElements(x, places),
        g.NonZero(g.Relu(x)),
        *g.TopK(x, [3], largest=0, outputs=2),
    ]
    scores = g.Transpose(g.Unsqueeze(g.Abs(x), [0]), perm=[0, 2, 1])
    outputs.append(
        g.NonMaxSuppression(g.Unsqueeze(x, [0]), scores, [9], np.float32([0.1]), np.float32([0.3]))
    )
    model = compiled(g, *outputs)
    for array in layouts(normal(30, 4), random):
        model.check(array)
