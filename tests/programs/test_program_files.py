"""Saved programs, as TVM and a C host see them."""

import json
import sys

import models
import numpy as np
import pytest
from support import ROOT, compile_host, run

import pyruntime as rt
from pyruntime import program as P

PIPELINE = ROOT / "examples" / "pipeline"

RUN_ON_TVM = """
import json, sys
import numpy as np
import tvm
from tvm import relax

module = tvm.get_global_func("relax.ExecutableLoadFromFile")(sys.argv[1])
main = relax.VirtualMachine(module, tvm.cpu())["main"]
x = tvm.runtime.tensor(np.arange(6, dtype="float32").reshape(2, 3))
for flag in (0, 1):
    matrix, shape, dims, rest = main(x, flag)
    print(json.dumps([matrix.numpy().tolist(), list(shape), dims.numpy().tolist(), list(rest)]))
try:
    main(tvm.runtime.tensor(np.zeros((2, 4), "float32")), 0)
except RuntimeError as error:
    print(json.dumps(str(error)))
"""


@pytest.mark.slow
def test_tvm_runs_a_saved_program(tmp_path):
    @P.function(x="Tensor[(a, b), float32]")
    def swap_extents(x):
        return P.reshape(x, ["b", "a"])

    @P.function(x="Tensor[(n, 3), float32]", flag=int)
    def main(x, flag):
        matrix = P.branch(flag, lambda: swap_extents(x), lambda: x)
        rest = x.ty.shape[0], 2**60, -1, 0.5, "text", True, None
        return matrix, P.shape_of(matrix), P.shape_to_tensor([4, 5]), rest

    P.build(main).save(tmp_path / "main.vmexec")
    output = run(sys.executable, "-c", RUN_ON_TVM, tmp_path / "main.vmexec").stdout
    kept, swapped, error = map(json.loads, output.splitlines())
    rest = [2, 2**60, -1, 0.5, "text", True, None]
    assert kept == [[[0, 1, 2], [3, 4, 5]], [2, 3], [4, 5], rest]
    assert swapped == [[[0, 1], [2, 3], [4, 5]], [3, 2], [4, 5], rest]
    assert "main: argument 1 (x: Tensor[(n, 3), float32])" in error


def test_tvms_payload_is_written_back_byte_for_byte():
    path = models.compiled("silero")
    assert rt.load(path)._code.to_bytes() in path.read_bytes()


def test_tvms_executables_disassemble():
    text = rt.load(models.compiled("tiny_rnn")).disassemble()
    assert "import relax.run.shape_to_tensor\n" in text
    assert "function main(%0 x, %1 h):\n" in text
    assert "vm.builtin.check_tensor_info(%0, 2, " in text
    assert "machine code" in rt.load(models.compiled("tiny_rnn_compiled")).disassemble()


def test_a_disassembly_shows_jumps_and_function_values():
    @P.function
    def main(flag):
        return P.branch(flag, lambda: main, lambda: None)

    assert P.build(main).disassemble().partition("function ")[2].splitlines() == [
        "main(%0 flag):",
        "     0  %1 = vm.builtin.read_if_cond(%0)",
        "     1  unless %1 goto 4",
        "     2  %2 = vm.builtin.copy(@main)",
        "     3  goto 5",
        "     4  %2 = vm.builtin.copy(void)",
        "     5  return %2",
    ]


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipeline")
    run(sys.executable, PIPELINE / "assemble.py", folder)
    compile_host(PIPELINE / "host.c", folder / "host")
    return folder


def test_the_c_host_agrees_with_silero_called_from_numpy(pipeline):
    time = np.arange(20 * 512) / 16000
    buzz = sum(np.sin(2 * np.pi * k * 120 * time * (1 + time)) / k for k in range(1, 20))
    samples = (8000 * buzz * (time > 0.2)).astype("int16")
    samples.tofile(pipeline / "samples")

    silero = rt.VirtualMachine(rt.load(models.compiled("silero")))["main"]
    padded = np.concatenate([np.zeros(64), samples / 32768]).astype("float32")
    state, expected = np.zeros((2, 1, 128), "float32"), []
    for start in range(0, len(samples), 512):
        probability, state = silero(padded[None, start : start + 576], state)
        expected.append(np.asarray(probability).item())
    threshold = float(np.median(expected))

    with (pipeline / "samples").open("rb") as file:
        output = run(pipeline / "host", threshold, cwd=pipeline, stdin=file).stdout
    _, probabilities, decisions = zip(*map(str.split, output.splitlines()), strict=True)
    assert list(map(float, probabilities)) == pytest.approx(expected, abs=1e-6)
    assert list(decisions) == ["speech" if p >= threshold else "quiet" for p in expected]
    assert decisions.count("speech") == 10


def test_the_saved_pipeline_holds_neither_machine_code_nor_weights(pipeline):
    assert (pipeline / "detect.vmexec").stat().st_size < 8192
    assert {"audio.frame", "silero::main"} <= set(rt.load(pipeline / "detect.vmexec").imports)


@pytest.mark.parametrize("threshold", ["", "0,5", "nan", "50"])
def test_the_c_host_refuses_a_threshold_that_is_no_probability(pipeline, threshold):
    done = run(pipeline / "host", threshold, cwd=pipeline, input="", status=2)
    assert "THRESHOLD from 0 to 1" in done.stderr


def saved_constant(path, value):
    @P.function
    def main():
        return value

    path.parent.mkdir(exist_ok=True)
    P.build(main).save(path)
    return rt.load(path)


def calling(*libraries):
    mains = [rt.VirtualMachine(library)["main"] for library in libraries]

    @P.function
    def main():
        return tuple(P.call(each) for each in mains)

    return P.build(main)


def test_two_models_with_one_name_are_never_confused(tmp_path):
    one, two = (saved_constant(tmp_path / str(n) / "model.vmexec", n) for n in (1, 2))
    with pytest.raises(ValueError, match=r"different names, got '.*1/model.vmexec' and '.*2/"):
        calling(one, two)
    with pytest.raises(rt.LinkError, match=r"model::main could be in '.*1/model.vmexec' or in"):
        rt.VirtualMachine(calling(two), libraries=[one, two])


def test_a_stem_is_all_but_the_suffix_of_the_name_that_was_asked_for(tmp_path):
    names = "net.enc.vmexec", "net.dec.vmexec", "library.so.1.2"
    libraries = [saved_constant(tmp_path / name, n) for n, name in enumerate(names)]
    (tmp_path / "latest.vmexec").symlink_to(names[1])
    libraries.append(rt.load(tmp_path / "latest.vmexec"))
    program = calling(*libraries)
    stems = [name.removesuffix("::main") for name in program.imports if "::" in name]
    assert stems == ["net.enc", "net.dec", "library", "latest"]
    assert rt.VirtualMachine(program, libraries=libraries)["main"]() == [0, 1, 2, 1]
