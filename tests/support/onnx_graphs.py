"""Writing small ONNX models, compiling them, and comparing them with ONNX Runtime."""

import itertools

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import pyruntime as rt
from pyruntime.compiler import compile_onnx
from support import assert_strictly_close

# The last release for Python 3.10. Its own results are wrong in a few cases.
IS_OLD_ONNX_RUNTIME = onnxruntime.__version__.startswith("1.23.")


class Graph:
    """`g.Add(a, b)` adds a node, and gives its output's name. An array or a list is a constant."""

    _serial = itertools.count()

    def __init__(self, opset=21):
        self.opset, self.nodes, self.inputs, self.constants = opset, [], [], []

    def _name(self):
        return f"v{next(self._serial)}"

    def input(self, dtype="float32", shape=None, name=None):
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name or self._name(), element, shape))
        return self.inputs[-1].name

    def constant(self, content):
        if isinstance(content, str):
            return content
        dtype = {float: "float32", int: "int64", list: "int64"}.get(type(content))
        self.constants.append(numpy_helper.from_array(np.asarray(content, dtype), self._name()))
        return self.constants[-1].name

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            names = [self._name() for _ in range(outputs)]
            self.nodes.append(
                helper.make_node(operator, map(self.constant, inputs), names, **attributes)
            )
            return names[0] if outputs == 1 else names

        return add

    def graph(self, *outputs):
        infos = [onnx.ValueInfoProto(name=name) for name in outputs]
        return helper.make_graph(self.nodes, self._name(), self.inputs, infos, self.constants)

    def save(self, path, *outputs):
        imports = [helper.make_opsetid("", self.opset)]
        onnx.save(
            helper.make_model(self.graph(*outputs), opset_imports=imports, ir_version=10), path
        )
        return path


class Compiled:
    """A model's `main`, and ONNX Runtime's session of the same file."""

    def __init__(self, path, **options):
        self.path = path
        self.library = rt.load(compile_onnx(path, path.with_suffix(".so"), **options))
        self.main = rt.VirtualMachine(self.library)["main"]

    def __call__(self, *inputs):
        results = self.main(*inputs)
        return [part.numpy() for part in ([results] if isinstance(results, rt.Tensor) else results)]

    def check(self, *inputs, tolerance=2e-6):
        """Floats may differ by a part of the largest element."""
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        session = onnxruntime.InferenceSession(self.path, options)
        pairs = zip(session.get_inputs(), inputs, strict=True)
        expected = session.run(None, {info.name: np.array(x, order="C") for info, x in pairs})
        makers = {name: node for node in onnx.load(self.path).graph.node for name in node.output}
        for info, ours, theirs in zip(session.get_outputs(), self(*inputs), expected, strict=True):
            node = f"{makers.get(info.name)} on {[np.shape(x) for x in inputs]}"
            if theirs.dtype.kind != "f":
                np.testing.assert_array_equal(ours, theirs, err_msg=node, strict=True)
                continue
            allowed = tolerance * np.abs(theirs[np.isfinite(theirs)]).max(initial=1e-30)
            assert_strictly_close(ours, theirs, 0, allowed, node)


def layouts(array, random):
    """The same elements, lying in memory in several ways."""
    yield array
    order = random.permutation(array.ndim)
    yield np.ascontiguousarray(array.transpose(order)).transpose(np.argsort(order))
    if array.ndim > 2:
        yield np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)
    spread = np.zeros([2 * extent for extent in array.shape], array.dtype)[
        (np.s_[::-2],) * array.ndim
    ]
    spread[...] = array
    yield spread
