"""Types and programs grow in step with their layers, however much their extents share."""

import copy
import pickle
import sys

import numpy as np
import pytest
from support import slow

import pyruntime as rt
from pyruntime import program as P
from pyruntime.types import ShapeType, Symbol, TensorType, TupleType, parse

N = Symbol("n")


def grown(n):
    return n + n % 3 + 1


def tower(n, layers):
    for _ in range(layers):
        n = grown(n)
    return n


def work(function, *args):
    """The number of calls that Python makes meanwhile."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        function(*args)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("layers", [3, 10, 1000])
def test_a_type_with_a_long_extent_is_like_any_other(layers):
    ty = ShapeType([N, tower(N, layers)])
    assert len(str(ty)) < 60 * layers
    copies = [parse(str(ty)), pickle.loads(pickle.dumps(ty)), copy.deepcopy(ty)]
    assert {*copies, ShapeType([N, tower(N, layers)])} == {ty}
    assert ty != ShapeType([N, tower(N, layers + 1)])
    assert len(pickle.dumps(ty)) < 500 + 150 * layers
    assert ty.symbols == ("n",)
    assert ty.substitute({"n": 5}).values == (5, tower(5, layers))
    assert ty.substitute({"n": "m"}).values[1] == tower(Symbol("m"), layers)
    assert ty.accepts([5, tower(5, layers)])
    assert not ty.accepts([5, tower(5, layers) + 1])
    assert ty.is_subtype(ShapeType([N, None]))


def test_steps_can_be_written_by_hand():
    assert parse("Shape[({n + 1, $1 * $1},)]") == ShapeType([(N + 1) * (N + 1)])


@pytest.mark.parametrize("text", ["$1", "{n + 1, $2}", "{$0, 1}", "{}", "{n}", "{{n, n}, n}"])
def test_a_step_can_use_only_earlier_ones(text):
    with pytest.raises(ValueError, match="cannot parse"):
        parse(f"Shape[({text},)]")


def test_a_long_extent_meets_the_limits_of_a_type():
    with pytest.raises(ValueError, match="fewer symbols"):
        ShapeType([tower(sum(Symbol(f"s{index}") for index in range(65)), 3)])
    squared = N
    for _ in range(100):
        squared *= squared
    with pytest.raises(ValueError, match="64 bits"):
        ShapeType([squared]).substitute({"n": 2})


def kernel(x, n):
    return P.call_kernel("long.fill", x, out=TensorType([n], "int64"), scalars=[n])


def plain(x, n):
    return kernel(x, grown(n))


def checked(x, n):
    return P.cast(plain(x, n), TensorType([grown(n)], "int64"))


def reshaped(x, n):
    return P.reshape(P.reshape(plain(x, n), [1, grown(n)]), [grown(n)])


def branched(x, n):
    return P.branch(n % 2, lambda: plain(x, n), lambda: plain(x, n))


@P.function(x="Tensor[(k,), int64]")
def block(x):
    return plain(x, Symbol("k"))


def called(x, _):
    return block(x)


def paired(x, n):
    return P.constant((plain(x, n), x))[0]


def stack(layer, layers):
    @P.function(x="Tensor[(n,), int64]")
    def main(x):
        for _ in range(layers):
            x = layer(x, *x.ty.shape)
        return x

    return P.build(main)


@pytest.fixture
def fill(register):
    def fill(_, out: np.ndarray, value: int):
        out[...] = value

    register("long.fill", fill)


@pytest.mark.parametrize(
    "layer", [plain, *map(slow, [checked, reshaped, branched, called, paired])]
)
def test_a_program_grows_in_step_with_its_layers(fill, layer):
    small, large = stack(layer, 20), stack(layer, 200)
    assert len(large.disassemble()) < 12 * len(small.disassemble())
    assert work(stack, layer, 100) < 2.3 * work(stack, layer, 50)
    main = rt.VirtualMachine(large)["main"]
    assert main.type.params == (TensorType([N], "int64"),)
    for size in 1, 2:
        expected = tower(size, 200)
        assert main(np.zeros(size, "int64")).numpy().tolist() == [expected] * expected


def test_arithmetic_in_one_arm_is_done_again_after_the_branch():
    @P.function(x="Shape[(n,)]")
    def main(x):
        first = P.branch(N % 2, lambda: P.shape([N * 5]), lambda: P.shape([0]))
        return first, P.shape([N * 5]), N * 5

    main = rt.VirtualMachine(P.build(main))["main"]
    assert [main([2]), main([3])] == [[(0,), (10,), 10], [(15,), (15,), 15]]


@pytest.mark.parametrize("fold", [False, True])
def test_arithmetic_is_done_again_when_its_symbol_gets_a_new_value(fold):
    def doubled(x):
        P.cast(x, "Shape[(k,)]")
        return P.shape(["2 * k"])

    @P.function
    def main(x, y):
        return P.branch(1, lambda: doubled(x), lambda: doubled(x)), doubled(y)

    assert rt.VirtualMachine(P.build(main, fold=fold))["main"]([1], [5]) == [(2,), (10,)]


def test_tuples_that_double_do_not_double_the_program():
    @P.function(x=int)
    def main(x):
        for _ in range(14):
            x = P.constant((x, x))
        return x

    assert len(str(main.type)) < 1000


def test_a_type_whose_text_keeps_doubling_is_refused():
    ty = parse(f"Object[{'a' * 2**20}]")
    with pytest.raises(ValueError, match="fields: expected a type of at most"):
        TupleType([TupleType([ty, ty])] * 2)


def test_a_product_of_sums_is_not_multiplied_out():
    names = [Symbol(f"s{index}") for index in range(60)]
    extents = [a + b for a, b in zip(names[::2], names[1::2], strict=True)]

    @P.function(sizes=ShapeType(names), x=TensorType(extents))
    def main(sizes, x):
        return P.reshape(x, extents[::-1])

    assert "anyrt.check_reshape" in P.build(main).imports
