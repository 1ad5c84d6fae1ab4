"""Matrix products, convolutions, pools and attention, on seeded random shapes and layouts."""

import numpy as np
import pytest
from support.onnx_graphs import IS_OLD_ONNX_RUNTIME, Graph, layouts

import pyruntime as rt

pytestmark = pytest.mark.usefixtures("each_width")


def ending(g, result, other, random):
    """Some of what fusion puts in a product's ending."""
    if random.random() < 0.4:
        result = g.Add(other(), result)
    return random.choice([result, g.Relu(result), g.Clip(result, -5.0, 15.0)]).item()


def window(random, rank, sizes):
    options = {"strides": random.integers(1, 4, rank).tolist()}
    if random.random() < 0.2:
        return options | {"auto_pad": random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]).item()}
    pads = [int(random.integers(size)) for size in 2 * sizes]
    return options | {"pads": pads, "dilations": random.choice([1, 1, 2], rank).tolist()}


@pytest.mark.parametrize("depth", [1, 7, 130])
def test_a_constant_matrix(compiled, normal, random, depth):
    g = Graph()
    x = g.input()
    outputs = []
    for columns in (1, 5, 8, 16, 23, 64, 100):
        product = g.Add(g.MatMul(x, normal(depth, columns)), normal(columns))
        outputs.append(ending(g, product, lambda n=columns: g.MatMul(x, normal(depth, n)), random))
    outputs.append(g.Relu(g.Add(g.MatMul(x, normal(depth, 9)), normal(3, 1, 1, 9))))
    model = compiled(g, *outputs)
    for leading in ((), (0,), *((rows,) for rows in range(1, 14)), (2, 3), (700,)):
        for array in layouts(normal(*leading, depth), random):
            model.check(array)


def test_two_inputs(compiled, normal, random):
    g = Graph()
    model = compiled(g, g.MatMul(g.input(), g.input()))
    shapes = [(5,), (3, 5), (2, 1, 40, 5)], [(5,), (5, 37), (4, 5, 2)]
    for a in shapes[0]:
        for b in shapes[1]:
            for pair in zip(layouts(normal(*a), random), layouts(normal(*b), random), strict=False):
                model.check(*pair)
    model.check(normal(300, 200), normal(200, 90))
    assert model(normal(2, 0), normal(0, 3))[0].tolist() == [[0] * 3] * 2


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("channels", [1, 3, 12, 36])
def test_convolutions(compiled, normal, random, rank, channels):
    g = Graph()
    x = g.input(shape=[None, channels, *[None] * rank])
    outputs = []
    for _ in range(12):
        groups = int(random.choice([n for n in (1, 1, 3, channels) if channels % n == 0]))
        sizes = random.integers(1, 4, rank).tolist()
        width = groups * int(random.choice([1, 1, 2, 9, 21]))
        options = window(random, rank, sizes) | {"group": groups}

        def convolve(groups=groups, sizes=sizes, width=width, options=options):
            return g.Conv(x, normal(width, channels // groups, *sizes), normal(width), **options)

        statistics = *(normal(width) for _ in range(3)), normal(width) ** 2 + 1
        outputs.append(ending(g, g.BatchNormalization(convolve(), *statistics), convolve, random))
    model = compiled(g, *outputs)
    for batch in (1, 2):
        extents = random.integers(5, [0, 70, 24, 9][rank], rank)
        for array in layouts(normal(batch, channels, *extents), random):
            model.check(array)
    assert all(result.size == 0 for result in model(normal(0, channels, *[6] * rank)))


def test_three_by_three_convolutions(compiled, normal, random):
    g = Graph()
    x = g.input()
    paddings = (
        {"pads": [1] * 4},
        {"pads": [0, 2, 3, 0]},
        {"auto_pad": "SAME_LOWER"},
        {"pads": [5] * 4},
    )
    outputs = [g.Conv(x, normal(27, 26, 3, 3), normal(27), **padding) for padding in paddings]
    model = compiled(g, *outputs, g.Relu(g.Add(g.Conv(x, normal(26, 26, 3, 3), pads=[1] * 4), x)))
    assert "convolve_winograd" in model.library.imports
    for batch, height, width in ((1, 1, 1), (1, 7, 7), (3, 4, 9), (2, 31, 18)):
        for array in layouts(normal(batch, 26, height, width), random):
            model.check(array)


@pytest.mark.parametrize(
    ("groups", "weights"), [(1, (5, 4, 3, 2)), (2, (6, 2, 1, 1)), (4, (4, 1, 3, 3))]
)
def test_weights_that_are_inputs(compiled, normal, groups, weights):
    g = Graph()
    x, w, bias = g.input(), g.input(shape=weights), g.input()
    model = compiled(g, g.Relu(g.Conv(x, w, bias, group=groups)))
    model.check(normal(2, 4, 6, 7), normal(*weights), normal(weights[0]))


@pytest.mark.parametrize("rank", [1, 2])
def test_transposed_convolutions(compiled, normal, random, rank):
    g = Graph()
    x = g.input()
    outputs = []
    for groups in (1, 1, 1, 2, 2, 6) * 2:
        sizes = random.integers(3, 5, rank).tolist()
        options = window(random, rank, sizes) | {"group": groups}
        outputs.append(g.ConvTranspose(x, normal(6, 5, *sizes), normal(5 * groups), **options))
    model = compiled(g, *outputs)
    for array in layouts(normal(2, 6, *[9] * rank), random):
        model.check(array)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pools(compiled, normal, random, rank):
    if rank > 1 and IS_OLD_ONNX_RUNTIME:
        pytest.skip("this ONNX Runtime miscounts the padding of auto_pad in an average")
    g = Graph(opset=19)
    x = g.input()
    outputs = [g.GlobalAveragePool(x), g.GlobalMaxPool(x)]
    outputs.append(g.AveragePool(x, kernel_shape=[50] * rank, strides=[50] * rank, ceil_mode=1))
    for _ in range(10):
        sizes = random.integers(3, 5, rank).tolist()
        options = window(random, rank, sizes) | {"kernel_shape": sizes}
        counts = int(random.integers(2))
        if "pads" in options and max(options["dilations"]) == 1:
            options["ceil_mode"] = int(random.integers(2))
        outputs += [g.MaxPool(x, **options), g.AveragePool(x, count_include_pad=counts, **options)]
    model = compiled(g, *outputs)
    for channels in (1, 3, 21):
        for array in layouts(normal(2, channels, *random.integers(8, 14, rank)), random):
            model.check(array)


@pytest.mark.parametrize("mask_shape", [None, (), (1, 1, 1, 0), (2, 1, 0, 0), (3, 1, 1, 0, 1)])
def test_attention(compiled, normal, random, mask_shape):
    """A 0 in the mask's shape stands for the length."""
    g = Graph()
    q, k, v = (g.Transpose(g.input(), perm=p) for p in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
    scores = g.Div(g.MatMul(q, k), 3.0)
    scores = scores if mask_shape is None else g.Add(scores, g.input())
    model = compiled(g, g.MatMul(g.Softmax(scores), v))
    assert "attention" in model.library.imports
    for length, depth, width in ((1, 1, 1), (7, 10, 3), (101, 32, 40)):
        inputs = [normal(2, length, 3, size) for size in (depth, depth, width)]
        if mask_shape is not None:
            inputs.append(np.asarray(normal(*(extent or length for extent in mask_shape))))
        model.check(*inputs)
        model.check(*([*layouts(x, random)][1] if x.ndim else x for x in inputs))


def test_the_number_of_threads_changes_no_bit(compiled, normal):
    g = Graph()
    x = g.Conv(g.input(), normal(32, 3, 5, 5))
    x = g.Conv(g.Conv(g.Tanh(x), normal(40, 32, 3, 3)), normal(40, 1, 3, 3), group=40)
    rows = g.MatMul(g.Reshape(g.MaxPool(x, kernel_shape=[2, 2]), [2, 40, -1]), normal(41 * 41, 200))
    scores = g.MatMul(rows, g.Transpose(rows, perm=[0, 2, 1]))
    model = compiled(g, g.MatMul(g.Softmax(g.Div(scores, 1e9)), rows), g.ReduceSum(x, [1]))
    image = normal(2, 3, 50, 50)
    results = []
    try:
        for threads in (1, 2, 5):
            rt.set_num_threads(threads)
            results.append([result.tobytes() for result in model(image)])
    finally:
        rt.set_num_threads(0)
    assert results[0] == results[1] == results[2]
    model.check(image, tolerance=1e-5)
