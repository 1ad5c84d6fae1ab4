import copy
import os
import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from support import SANITIZED
from support.adapters import EPSILONS, assert_close, rms, samples, tensor

from pyruntime.adapters import to_torch

torch = __import__("torch") if os.environ.get("CI") else pytest.importorskip("torch")
ROWS = samples(ranks=(1, 1), layouts=["dense", "gaps", "misaligned", "broadcast"])


def floats(*values):
    return torch.tensor(values, dtype=torch.float32)


def tracked(size=4):
    return torch.linspace(-1, 2, size, dtype=torch.float64, requires_grad=True)


def compiled(function, backend="aot_eager"):
    return torch.compile(function, fullgraph=True, dynamic=True, backend=backend)


@pytest.fixture(scope="module")
def normalize(norm):
    return to_torch(norm.rms64, backward=norm.rms64_backward)


@pytest.fixture(scope="module")
def by_dtype(norm, normalize):
    return {"float32": to_torch(norm.rms32), "float64": normalize}


@pytest.fixture(scope="module")
def add(kernels):
    return to_torch(kernels.add_reversed, inplace="y")


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@given(ROWS, EPSILONS)
def test_the_example_matches_numpy(by_dtype, x, eps):
    assert_close(by_dtype[x.dtype.name](torch.from_numpy(x), eps), rms(x, eps))


def test_opcheck_accepts_each_form(kernels, normalize, add):
    x = floats(1, 2, 3)
    for operator, args, keywords in [
        (normalize, (tracked(),), {}),
        (add, (x, torch.ones(6)[::2], 2.0), {}),
        (to_torch(kernels.spread), (x,), {}),
        (to_torch(kernels.affine), (x, x), {"times": 3}),
        (to_torch(kernels.ramp), (4,), {}),
    ]:
        assert set(torch.library.opcheck(operator, args, keywords).values()) == {"SUCCESS"}


def test_one_graph_serves_every_size(kernels):
    spread, ramp = to_torch(kernels.spread), to_torch(kernels.ramp)
    graphs = []

    def keep(graph, _inputs):
        graphs.append(graph)
        return graph

    @partial(compiled, backend=keep)
    def run(x):
        twice, sums, count = spread(x)
        return twice + ramp(twice.shape[0]), sums, count

    for size in 3, 5, 8:
        ramped, sums, count = run(torch.ones(size))
        assert ramped.tolist() == list(range(1, 2 * size + 1))
        assert (sums.tolist(), count.item()) == (list(range(size + 1)), size)
    assert len(graphs) == 1


@pytest.mark.skipif(SANITIZED, reason="it compiles and loads torch's own C++")
def test_the_default_compiler_runs_both_passes(normalize):
    run = compiled(lambda x: normalize(x, 0.5), "inductor")
    with torch._inductor.config.patch(compile_threads=1):
        for size in 4, 7:
            x = tracked(size)
            found, expected = run(x), x / (x.square().mean() + 0.5).sqrt()
            torch.testing.assert_close(found, expected)
            gradients = (torch.autograd.grad(y, x, x.detach().cos()) for y in (found, expected))
            torch.testing.assert_close(*gradients)


def test_a_kernel_gives_the_gradient(normalize):
    assert torch.autograd.gradcheck(partial(normalize, eps=0.3), tracked())


def test_a_python_function_gives_the_gradients(kernels):
    dot = to_torch(kernels.dot, backward=lambda gradient, x, y: (gradient * y, gradient * x))
    x, y = floats(1, 2).requires_grad_(), floats(3, 4).requires_grad_()
    (2 * compiled(lambda a, b: dot(a, b))(x, y)).backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([6, 8], [2, 4])


def test_backward_gets_defaults_and_no_gradient_of_integers(kernels):
    def backward(gradient, x, bias, most, times, sign):
        assert (bias, most, sign) == (None, float("inf"), "+")
        return gradient * times, None

    x = floats(1, 2).requires_grad_()
    to_torch(kernels.affine, backward=backward)(x, times=5).sum().backward()
    assert x.grad.tolist() == [5, 5]
    spread = to_torch(kernels.spread, backward=lambda twice, sums, x: twice[::2] + twice[1::2])
    assert torch.autograd.grad(spread(x)[0].sum(), x)[0].tolist() == [2, 2]


def test_a_missing_gradient_is_never_zero(norm, normalize, kernels):
    plain, x = to_torch(norm.rms64), tracked()
    with pytest.raises(RuntimeError, match=r"norm.rms64 has no gradient; .*backward="):
        (plain(x) + x).sum().backward()
    with pytest.raises(RuntimeError, match="has no gradient"):
        compiled(lambda x: plain(x) + x)(x).sum().backward()
    with pytest.raises(NotImplementedError, match="no forward-mode gradient"):
        torch.func.jvp(normalize, (x.detach(),), (x.detach(),))
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError):
        normalize(torch.autograd.forward_ad.make_dual(x.detach(), x.detach()))
    with pytest.raises(RuntimeError, match="functorch"):
        torch.func.grad(lambda x: plain(x).sum())(x)
    [slope] = torch.autograd.grad(normalize(x)[0], x, create_graph=True)
    with pytest.raises(RuntimeError, match="rms64_backward has no gradient"):
        slope.sum().backward()
    y = floats(1, 2).requires_grad_()
    with pytest.raises(RuntimeError, match=r"a gradient for each of \['x', 'y'\], got 1"):
        to_torch(kernels.dot, backward=lambda g, x, y: g * y)(y, y).backward()
    with pytest.raises(RuntimeError, match="'y' requires a gradient, but `backward` gave None"):
        to_torch(kernels.dot, backward=lambda g, x, y: (g * y, None))(y, y).backward()


def test_defaults_keywords_and_optional_tensors(kernels):
    affine, x = to_torch(kernels.affine), floats(1, 2)
    assert affine(x).tolist() == [2, 4]
    assert affine(x, x, 5.0).tolist() == [3, 5]
    assert affine(x, times=3, sign="-").tolist() == [-3, -6]
    with pytest.raises(TypeError, match="'times' expects int32"):
        affine(x, times=2**40)


def test_a_tensor_is_updated_in_place(add):
    y = floats(10, 0, 20, 0)
    version = y._version
    assert add(floats(1, 2), y[::2], 2.0) is None
    assert y.tolist() == [14, 0, 22, 0]
    assert y._version > version
    add(y, y)
    assert y.tolist() == [14, 22, 22, 14]
    assert compiled(lambda x, y: (add(x, y), y + 1)[1])(torch.ones(4), y).tolist()[:2] == [16, 24]
    assert y.tolist() == [15, 23, 23, 15]


def test_updates_that_would_go_wrong_are_refused(add):
    with pytest.raises(ValueError, match="'y' is updated in place, but is expanded"):
        add(torch.ones(3), torch.ones(1).expand(3))
    with pytest.raises(RuntimeError, match="in place, and so has no gradient"):
        add(torch.ones(3, requires_grad=True), torch.ones(3))

    def swap(a: tensor("(n,), writable"), b: tensor("(n,), writable")) -> None:
        a[:], b[:] = b.copy(), a.copy()

    operator, table = to_torch(swap, inplace=["a", "b"]), torch.arange(6).reshape(3, 2)
    operator(table[:, 0], table[:, 1])
    assert table.tolist() == [[1, 0], [3, 2], [5, 4]]
    with pytest.raises(ValueError, match="'a' is updated in place, but overlaps 'b'"):
        operator(table[1:, 0], table[:-1, 0])


def test_shapes_may_be_extents_or_a_function(kernels):
    x = floats(1, 2, 3, 4)
    assert to_torch(kernels.head, shapes={"out": ["n // 2"]})(x).tolist() == [1, 2]
    longer = to_torch(kernels.head, shapes={"out": lambda x: (x.shape[0] + 1,)})
    assert compiled(lambda x: longer(x))(x).tolist() == [1, 2, 3, 4, 0]
    with pytest.raises(ValueError, match=r"a tuple of extents from shapes\['out'\], got 3"):
        to_torch(kernels.head, shapes={"out": lambda x: 3})(x)


def test_a_result_is_never_a_view():
    def flip(x: tensor("(n,), float32")) -> tensor("(n,), float32"):
        return x[::-1]

    x = floats(1, 2)
    to_torch(flip)(x).zero_()
    assert to_torch(flip)(x).tolist() == [2, 1]


def test_lazy_views_are_resolved(kernels):
    x = torch.tensor([[1j, 2j]], dtype=torch.complex64)
    assert to_torch(kernels.transpose)(x.conj()).tolist() == [[-1j], [-2j]]


def test_errors_are_exceptions(kernels, normalize):
    with pytest.raises(ValueError, match="expected a positive eps, got -1"):
        normalize(tracked(), -1.0)
    with pytest.raises(ValueError, match="expected a positive eps, got -1"):
        compiled(lambda x: normalize(x, -1.0))(tracked())
    with pytest.raises(TypeError, match=r"'x' expects .*float64"):
        normalize(torch.ones(3))
    with pytest.raises(TypeError, match=r"'y' expects .* got the shape \(2,\), where n is 3"):
        to_torch(kernels.dot)(torch.ones(3), torch.ones(2))
    with pytest.raises(TypeError, match=r"'a' expects Tensor\[\(3,\).* got the shape \(1, 3\)"):
        to_torch(kernels.cross)(torch.ones(1, 3), torch.ones(3))


def test_dispatch_modes_and_export_see_the_operator(normalize):
    seen = []

    class Spy(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            seen.append(operator)
            return operator(*args, **(kwargs or {}))

    class Layer(torch.nn.Module):
        def forward(self, x):
            return normalize(x)

    x = tracked()
    with Spy():
        normalize(x)
    assert seen == [normalize]
    assert normalize in [node.target for node in torch.export.export(Layer(), (x,)).graph.nodes]
    assert normalize(x.to("meta")).shape == x.shape
    with torch.inference_mode():
        assert_close(normalize(x), rms(x.detach().numpy()))


def test_the_compiler_never_traces_the_operators_own_python(kernels):
    reverse, graphs = to_torch(kernels.reverse), []
    skipped = torch.compiler.disable(lambda x: reverse(x), recursive=False)
    run = torch.compile(lambda x: skipped(x + 1), backend=lambda g, _: graphs.append(g) or g)
    assert run(floats(1, 2)).tolist() == [3, 2]
    assert len(graphs) == 1


def test_vmap_over_one_argument(kernels):
    x = torch.arange(6.0).reshape(2, 3)
    found = torch.vmap(to_torch(kernels.dot), in_dims=(1, None))(x, floats(1, 10))
    assert found.tolist() == [30, 41, 52]


def test_two_operators_of_one_name_stay_apart(norm):
    small, large = (to_torch(partial(norm.rms64, eps=eps)) for eps in (0.1, 9.0))
    x = np.ones(2)
    assert small.name() != large.name()
    assert_close(small(torch.from_numpy(x)), rms(x, 0.1))
    assert_close(large(torch.from_numpy(x)), rms(x, 9.0))


def test_a_copy_in_this_process_is_the_operator_itself(normalize):
    assert pickle.loads(pickle.dumps(normalize)) is copy.deepcopy(normalize) is normalize


def test_the_name_covers_the_numbers_of_a_partial_backward(norm):
    """torch.compile's cache on disk knows a gradient by that name alone."""

    def scaled(gradient, *arguments, factor):
        return gradient * factor

    operators = [to_torch(norm.rms64, backward=partial(scaled, factor=f)) for f in (2, 3)]
    assert len({operator.name().split("_")[2] for operator in operators}) == 2


def test_tensors_on_two_devices_are_refused(norm):
    x = torch.ones(2, dtype=torch.float64)
    with pytest.raises(RuntimeError, match="expected tensors on one device, got cpu, meta"):
        to_torch(norm.rms64_backward)(x, x.to("meta"), 0.1)


def test_a_write_that_the_compiler_would_not_see_is_refused():
    with pytest.raises(TypeError, match=r"'total: .*' is writable, and has a fixed value"):
        to_torch(partial(count_calls, total=np.zeros(1)))


def count_calls(total: tensor("(1,), float64, writable")) -> float:
    total += 1
    return float(total[0])
