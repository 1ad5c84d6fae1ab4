"""Export models with TVM: python recipes.py FOLDER silero|small

silero takes audio (n, 576) and state (2, n, 128), and returns (probability, state). The tiny RNNs
take x and h, both (n, 16), and return (state, its shape as a tensor).
"""

from __future__ import annotations

import sys
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx
from tvm.script import relax as R

WIDTH = 16


def silero(folder: Path) -> tvm.IRModule:
    """Silero VAD (MIT licence, by the Silero Team), fixed at 16 kHz.

    TVM cannot import the graph's branches, so ONNX Runtime first folds them away.
    """
    source = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    model = onnx.load(str(source))
    graph = model.graph
    del graph.input[:]
    for name, shape in (("input", ["batch", 576]), ("state", [2, "batch", 128])):
        graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
    graph.initializer.append(onnx.helper.make_tensor("sr", onnx.TensorProto.INT64, [], [16000]))

    settings = onnxruntime.SessionOptions()
    settings.optimized_model_filepath = str(folder / "silero.onnx")
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    onnxruntime.InferenceSession(model.SerializeToString(), settings)
    return from_onnx(onnx.load(settings.optimized_model_filepath))


def tiny_rnn(extents_known: bool) -> tvm.IRModule:
    """One step of a GRU. With unknown extents, TVM makes its shape a tensor in Python."""
    random = np.random.default_rng(0)
    batch = tvm.tirx.Var("batch", "int64")
    x, h = (relax.Var(name, R.Tensor((batch, WIDTH), "float32")) for name in "xh")
    blocks = relax.BlockBuilder()

    def layer(activation: object, state: relax.Expr) -> relax.Expr:
        on_x, on_state, bias = (
            relax.const(random.normal(0, 0.3, shape), "float32")
            for shape in ((WIDTH, WIDTH), (WIDTH, WIDTH), (WIDTH,))
        )
        return blocks.emit(activation(R.matmul(x, on_x) + R.matmul(state, on_state) + bias))

    with blocks.function("main", [x, h]):
        keep, reset = layer(R.sigmoid, h), layer(R.sigmoid, h)
        proposal = layer(R.tanh, reset * h)
        state = blocks.emit(proposal + keep * (h - proposal))
        shape = blocks.emit(R.shape_of(state))
        if not extents_known:
            shape = blocks.match_cast(shape, R.Shape(ndim=2))
        blocks.emit_func_output((state, blocks.emit(R.shape_to_tensor(shape))))
    return blocks.get()


def main(folder: Path, group: str) -> None:
    """Export one group of models into `folder`."""
    if group == "silero":
        libraries = {"silero": tvm.compile(silero(folder), "llvm")}
    else:
        libraries = {
            "tiny_rnn": tvm.compile(tiny_rnn(extents_known=False), "llvm"),
            "tiny_rnn_native": tvm.compile(tiny_rnn(extents_known=True), "llvm"),
            "tiny_rnn_compiled": relax.build(tiny_rnn(True), "llvm", exec_mode="compiled"),
        }
    for name, library in libraries.items():
        library.export_library(str(folder / f"{name}.so"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
