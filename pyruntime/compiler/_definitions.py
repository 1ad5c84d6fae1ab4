"""The operators that ONNX defines in terms of others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import onnx

from pyruntime.compiler._ir import Value
from pyruntime.compiler._onnx_types import type_of

# These got their definitions in a later version, and meant the same before.
_UNCHANGED = {
    *("Elu", "Selu", "HardSigmoid", "LeakyRelu", "PRelu", "Softsign", "ThresholdedRelu"),
    "Shrink",
}


def _nearest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def _body(schema: Any, node: onnx.NodeProto, inputs: Sequence[Value | None], opset: int) -> bytes:
    """`schema` is an OpSchema, whose type stubs lack what is used here."""
    if schema.has_function:
        version = _nearest(schema.function_opset_versions, opset)
        return bytes(schema.get_function_with_opset_version(version))
    if not schema.has_context_dependent_function:
        return b""
    version = _nearest(schema.context_dependent_function_opset_versions, opset)
    types = [(type_of(v) if v else onnx.TypeProto()).SerializeToString() for v in inputs]
    build = schema.get_context_dependent_function_with_opset_version
    return bytes(build(version, node.SerializeToString(), types))


def _bind_attributes(body: onnx.NodeProto, given: dict[str, onnx.AttributeProto]) -> None:
    for attribute in list(body.attribute):
        name, source = attribute.name, attribute.ref_attr_name
        if source in given:
            attribute.CopyFrom(given[source])
            attribute.name = name
        elif source:
            body.attribute.remove(attribute)
        for inner in attribute.g.node:
            _bind_attributes(inner, given)


def definition_of(
    schema: onnx.defs.OpSchema, node: onnx.NodeProto, inputs: Sequence[Value | None], opset: int
) -> onnx.FunctionProto | None:
    """The function that a node stands for, with the node's attributes filled in."""
    if node.op_type in _UNCHANGED:
        schema = onnx.defs.get_schema(node.op_type)
    function = onnx.FunctionProto.FromString(_body(schema, node, inputs, opset))
    given = {name: a.default_value for name, a in schema.attributes.items() if a.default_value.type}
    given |= {attribute.name: attribute for attribute in node.attribute}
    for body in function.node:
        _bind_attributes(body, given)
    return function if function.node else None
