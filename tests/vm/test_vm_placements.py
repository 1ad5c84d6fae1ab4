"""A call gives what it gives on aligned, dense arrays, wherever its arrays lie."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import NUMPY_1, Assembler, aligned, live_blocks, r, ret
from support.placement_programs import MODES, PROGRAM_COUNT, library, simulate

import pyruntime as rt

VALUES = np.arange(160, dtype=np.float32)

# Each gives an array of the same values that lies in its own way.
PLACEMENTS = {
    "aligned": aligned,
    "misaligned": lambda a: aligned(a, 16),
    "odd address": lambda a: aligned(a, 1),
    "strided": lambda a: aligned(a.repeat(2, -1))[..., ::2],
    "reversed": lambda a: aligned(a[::-1])[::-1],
    "Fortran": lambda a: aligned(a.T).T,
    "padded rows": lambda a: aligned(np.concatenate([a, a], -1))[..., : a.shape[-1]],
}


def negate(tensor):
    np.asarray(tensor)[...] *= -1


@pytest.fixture(scope="module", params=MODES)
def vm(request):
    rt.register("placements.negate", negate)
    yield rt.VirtualMachine(rt.load(library(request.param)))
    rt.unregister("placements.negate")


def matrix(values, start=0):
    return values[start : start + 64].reshape(4, 16)


def check(vm, seed, given, dense):
    """Run a program on `given`, and compare with what NumPy does to `dense`."""
    results = [np.asarray(result) for result in vm[f"program{seed}"](*given)]
    expected = simulate(seed, *dense)
    for ours, theirs in zip([*given, *results], [*dense, *expected], strict=True):
        assert_array_equal(ours, theirs, f"program {seed}")
    # A result that views an argument still does. If no strides can do that, it is read-only.
    for result, twin in zip(results, expected, strict=True):
        if result.flags.writeable:
            result += 1000
            twin += 1000
    for ours, theirs in zip(given, dense, strict=True):
        assert_array_equal(ours, theirs, f"program {seed}, after writing to its results")


@pytest.mark.parametrize(("first", "second"), list(itertools.product(PLACEMENTS, repeat=2)))
def test_two_arrays(vm, first, second):
    for seed in range(PROGRAM_COUNT):
        x, y = matrix(VALUES).copy(), matrix(VALUES, 64).copy()
        check(vm, seed, (PLACEMENTS[first](x), PLACEMENTS[second](y)), (x, y))


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_one_array_passed_twice(vm, placement):
    for seed in range(PROGRAM_COUNT):
        dense = matrix(VALUES).copy()
        given = PLACEMENTS[placement](dense)
        check(vm, seed, (given, given.view()), (dense, dense))


def test_interleaved_arrays_share_nothing(vm):
    for seed in range(PROGRAM_COUNT):
        both = aligned(VALUES[:128].reshape(4, 32))
        given = both[:, ::2], both[:, 1::2]
        check(vm, seed, given, [each.copy() for each in given])


@pytest.mark.parametrize("offset", [0, 4, 16])
@pytest.mark.parametrize("starts", [(0, 16), (32, 0)])
def test_arrays_that_overlap_as_aligned_ones_can(vm, offset, starts):
    for seed in range(PROGRAM_COUNT):
        given, dense = aligned(VALUES, offset), VALUES.copy()
        check(vm, seed, [matrix(given, i) for i in starts], [matrix(dense, i) for i in starts])


@pytest.mark.parametrize("placement", ["aligned", "misaligned", "strided"])
@pytest.mark.parametrize("starts", [(0, 1), (5, 0)])
def test_other_overlaps_are_right_or_refused_with_nothing_written(vm, placement, starts):
    refused = 0
    for seed in range(PROGRAM_COUNT):
        given, dense = PLACEMENTS[placement](VALUES), VALUES.copy()
        try:
            check(vm, seed, [matrix(given, i) for i in starts], [matrix(dense, i) for i in starts])
        except ValueError as error:
            assert f"program{seed} cannot write to argument" in str(error)
            assert_array_equal(given, VALUES)
            refused += 1
    assert 0 < refused < PROGRAM_COUNT / 2


def test_a_refusal_names_the_argument_and_undoes_earlier_kernels(vm):
    both = aligned(VALUES)
    with pytest.raises(ValueError, match=r"argument 2 'y': .* overlaps argument 1"):
        vm.bump_then_fold(both[:16], both[1:17])
    assert_array_equal(both, VALUES)


def test_elements_that_share_memory_are_read_but_not_written(vm):
    one = np.ones(1, np.float32)
    repeated = np.lib.stride_tricks.as_strided(one, (16,), (0,))
    assert_array_equal(vm.negated(repeated), [-1] * 16)
    with pytest.raises(ValueError, match=r"argument 1 'a': .*share memory with each other"):
        vm.inner_row(repeated)
    assert one[0] == 1


@pytest.mark.parametrize("placement", ["misaligned", "strided"])
def test_threads_keep_each_others_writes(vm, placement):
    x = PLACEMENTS[placement](np.zeros((2, 4096), np.float32))

    def work(row):
        for _ in range(500):
            vm.bump_one_row(x, np.array([row]))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, [0, 1]))
    assert_array_equal(x, 500)


def test_a_kernel_called_directly_sees_one_array_as_one(vm):
    x = aligned(VALUES[:16], 4)
    rt.load(library("bytecode"))["fold_row"](x, x)
    assert_array_equal(x, VALUES[:16] / 2)


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_a_plugin_that_wants_a_dense_output_gets_one_in_a_program(demo, placement):
    a = Assembler()
    cast = a.call(2, "anyrt.cast", r(1), "Tensor[dense]", "y")
    add = a.call(None, "demo.add", r(0), r(0), r(0))
    a.function("main", "xy", add, cast, a.call(None, "demo.zero", r(2)), ret(2))
    x, y = PLACEMENTS[placement](VALUES), PLACEMENTS[placement](VALUES)
    result = a.vm().main(x, y)
    assert_array_equal(x, 2 * VALUES)
    assert_array_equal(y, 0)
    assert np.shares_memory(result.numpy(), y)


def test_no_copy_outlives_its_call(vm, request):
    programs = [vm[f"program{seed}"] for seed in range(PROGRAM_COUNT)]
    request.getfixturevalue("no_leaks")
    for program in programs:
        both = PLACEMENTS["strided"](VALUES)
        program(matrix(both), matrix(both, 64))
        try:
            program(matrix(both), matrix(both, 3))
        except ValueError:
            continue


@pytest.mark.parametrize(
    "write",
    [
        lambda vm: vm.inner_row(vm.constant()),
        lambda vm: vm.bump_with_output(vm.constant()),
        lambda vm: vm.bump_first((vm.constant(), vm.constant())),
        lambda vm: vm.bump_own_constant(),
        lambda vm: rt.load(library("bytecode"))["bump_row"](vm.constant()),
    ],
)
def test_a_constant_is_never_overwritten(vm, write):
    with pytest.raises(ValueError, match="read-only"):
        write(vm)
    assert_array_equal(vm.constant(), 2)
    assert_array_equal(vm.negated(vm.constant()), -2)


@pytest.mark.parametrize("view", [np.asarray, np.from_dlpack, rt.Tensor.numpy])
def test_a_state_holds_no_earlier_state(vm, view):
    if view is np.from_dlpack and NUMPY_1:
        pytest.skip("NumPy 1 cannot write to an array from DLPack")
    state = view(vm.inner_row(np.zeros((1, 16), np.float32)[0]))
    before = live_blocks()
    for _ in range(1000):
        state = view(vm.inner_row(state))
    assert live_blocks() < before + 20
    assert_array_equal(state, 1001)
