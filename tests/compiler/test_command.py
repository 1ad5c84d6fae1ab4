"""`anyrt compile`, and what it refuses."""

import json
import sys

import numpy as np
import pytest
from models.networks import onnx_file
from support import run, run_python
from support.onnx_graphs import Graph

import pyruntime as rt
from pyruntime.cli import main
from pyruntime.compiler import compile_onnx


@pytest.fixture
def refusal(tmp_path, capsys):
    """Runs the command, which must fail in one line and leave the old output."""

    def refusal(model, *options, status=1):
        output = tmp_path / "out" / "model.so"
        output.parent.mkdir(exist_ok=True)
        output.write_text("old")
        assert main(["compile", str(model), "-o", str(output), "--quiet", *options]) == status
        assert [(path, path.read_text()) for path in output.parent.iterdir()] == [(output, "old")]
        (message,) = capsys.readouterr().err.splitlines()
        return message

    return refusal


def test_it_compiles_and_the_other_commands_take_the_result(tmp_path):
    def anyrt(*words):
        return run(sys.executable, "-m", "pyruntime", *words, cwd=tmp_path)

    options = "--value", "sr=16000", "--shape", "input=n,576", "--shape", "state=2,n,128"
    done = anyrt("compile", onnx_file("silero"), "-o", "vad.so", *options)
    assert done.stdout == "vad.so\n"
    assert "Translating" in done.stderr
    assert "main(input: Tensor[(n, 576), float32], state" in anyrt("inspect", "vad.so").stdout
    report = json.loads(anyrt("inspect", "vad.so", "--json").stdout)
    assert "convolve" in set(report["kernels"]) - set(report["imports"])
    assert "will run on a host with no Python" in anyrt("check", "vad.so").stdout
    assert "convolve" in anyrt("bench", "vad.so", "main", "--profile", "--seconds", "0.01").stdout


@pytest.mark.parametrize(
    ("build", "problem"),
    [
        (lambda g, x: g.Det(x, name="odd"), "node 'odd' (Det): the operator Det is not supported"),
        (lambda g, x: g.Gelu(x, domain="com.vendor", name="g"), "node 'g' (com.vendor.Gelu)"),
        (lambda g, x: g.Nonsense(x), "the operator Nonsense is not supported"),
        (lambda g, x: g.Neg(g.Cast(x, to=10), name="half"), "got float16"),
        (lambda g, x: g.Add(x, 1, name="mixed"), "node 'mixed' (Add): it is invalid"),
        (lambda g, x: g.Relu(x, name="r", slope=2.0), "slope"),
        (
            lambda g, x: g.Relu("ghost", name="r"),
            "node 'r' (Relu): nothing before it makes 'ghost'",
        ),
        (lambda g, x: g.MaxPool(x, kernel_shape=[1], outputs=2)[1], "only 1 of its outputs"),
        (lambda g, x: g.Pad(x, [0, 0], mode="odd"), "expected its mode to be one of"),
        (lambda g, x: "ghost", "no node makes the output 'ghost'"),
    ],
)
def test_an_unsupported_node_is_named(refusal, tmp_path, build, problem):
    g = Graph()
    assert problem in refusal(g.save(tmp_path / "odd.onnx", build(g, g.input())))


def test_a_damaged_file_is_named(refusal, tmp_path):
    content = onnx_file("silero").read_bytes()
    lfs_pointer = b"version https://git-lfs.github.com/spec/v1\n"
    for damaged in (b"", content[:100], content[:-1000], lfs_pointer):
        (tmp_path / "bad.onnx").write_bytes(damaged)
        assert "bad.onnx': it is not an ONNX model" in refusal(tmp_path / "bad.onnx")
    assert "absent.onnx': No such file" in refusal(tmp_path / "absent.onnx")
    assert "Is a directory" in refusal(tmp_path)


@pytest.mark.slow
def test_changed_bytes_give_a_refusal_or_a_library(tmp_path, normal, random, monkeypatch):
    monkeypatch.setattr("pyruntime.compiler._pipeline.link", lambda *parts: parts[-1].touch())
    g = Graph()
    x = g.Conv(g.input(shape=["n", 2, 4]), normal(2, 2, 1), pads=[1, 1], auto_pad="NOTSET")
    x = g.Gemm(g.Reshape(g.Elu(x), [-1, 6]), normal(2, 6), transB=1, name="last")
    content = g.save(tmp_path / "good.onnx", g.ReduceMean(x, [1])).read_bytes()
    refused = 0
    for _ in range(400):
        changed = np.frombuffer(content, "uint8").copy()
        changed[random.integers(len(changed), size=2)] = random.choice([0, 1, 2, 7, 127, 255], 2)
        (tmp_path / "bad.onnx").write_bytes(changed)
        try:
            compile_onnx(tmp_path / "bad.onnx", tmp_path / "bad.so")
        except rt.BuildError:
            refused += 1
    assert 100 < refused < 400


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["--shape", "audio=1,576"], "no input 'audio'; its inputs are 'input', 'state', 'sr'"),
        (["--shape", "state=3,1,128"], "the input 'state': expected the shape (2, ?, 128)"),
        (["--value", "sr=0.5"], "the input 'sr': expected values of int64, got 0.5"),
        (["--cpu", "abacus"], "'abacus'"),
    ],
)
def test_a_wrong_option_is_named(refusal, options, problem):
    assert problem in refusal(onnx_file("silero"), *options)


def test_without_a_compiler_it_says_so(refusal, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "install gcc or clang" in refusal(onnx_file("silero"))


def test_without_the_extra_it_says_what_to_install():
    source = """
        sys.modules["onnx"] = None
        from pyruntime.cli import main
        sys.exit(main(["compile", "model.onnx"]))
    """
    assert "anyrt[compile]" in run_python(source, status=1).stderr
