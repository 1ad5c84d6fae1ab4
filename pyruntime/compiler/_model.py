"""Reading an ONNX file, and settling what its inputs are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError, Message

from pyruntime.compiler._ir import MOST_RANK, RefusalError, Value, constant
from pyruntime.compiler._onnx_types import check_supported, value_of_type

_OLDEST_OPSET = 7  # before it, broadcasting meant something else


class Input(NamedTuple):
    """A parameter of `main`."""

    name: str
    value: Value
    symbols: tuple[str, ...]  # for each axis, its name in the file or an empty string


def _has_broken_name(message: Any) -> bool:
    """Protobuf gives bytes for a string that is not UTF-8."""
    for field in message.DESCRIPTOR.fields:
        if field.type not in (field.TYPE_STRING, field.TYPE_MESSAGE) or field.name == "doc_string":
            continue
        content = getattr(message, field.name)
        if isinstance(content, Message):
            content = [content] * message.HasField(field.name)
        for item in [content] if isinstance(content, str | bytes) else content:
            if isinstance(item, bytes) or (isinstance(item, Message) and _has_broken_name(item)):
                return True
    return False


def _give_defaults(model: onnx.ModelProto, nodes: Any, unset: Sequence[str] = ()) -> None:
    """Write the defaults of functions' attributes into each call, since the inliner ignores them.

    `unset` names the attributes of the enclosing function that have no default.
    """
    defaults = {(f.domain, f.name, f.overload): f.attribute_proto for f in model.functions}
    for node in nodes:
        given = {attribute.name: attribute for attribute in node.attribute}
        for default in defaults.get((node.domain, node.op_type, node.overload), ()):
            if default.name not in given:
                node.attribute.append(default)
            elif given[default.name].ref_attr_name in unset:
                raise RefusalError(
                    f"a function passes an attribute with no default to {default.name!r} of "
                    f"{node.op_type}, which has one; give both a default"
                )
        for attribute in given.values():
            if attribute.HasField("g"):
                _give_defaults(model, attribute.g.node, unset)


def read_model(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf")
    except OSError as error:
        raise RefusalError(error.strerror or str(error)) from None
    except DecodeError:
        raise RefusalError("it is not an ONNX model, or is cut short or damaged") from None
    except (onnx.checker.ValidationError, ValueError) as error:
        raise RefusalError(f"its external weights cannot be read: {error}") from None
    if _has_broken_name(model.graph):
        raise RefusalError("it is damaged: a name in it is not UTF-8")
    if not model.graph.output:
        raise RefusalError("it is not an ONNX model, or has no outputs")
    if not model.functions:
        return model
    _give_defaults(model, model.graph.node)
    for function in model.functions:
        _give_defaults(model, function.node, function.attribute)
    try:
        return onnx.inliner.inline_local_functions(model, convert_version=True)
    except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise RefusalError(f"its functions cannot be inlined: {error}") from None


def opset_of(model: onnx.ModelProto) -> int:
    newest = onnx.defs.onnx_opset_version()
    versions = [entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")]
    if not model.opset_import:
        raise RefusalError("it names no opset, so it is cut short or damaged")
    opset: int = max(versions, default=newest)
    if opset > newest:
        raise RefusalError(f"it has opset {opset}; upgrade the package onnx, which knows {newest}")
    if opset < _OLDEST_OPSET:
        raise RefusalError(
            f"expected opset {_OLDEST_OPSET} or later, got {opset}; see onnx.version_converter"
        )
    return opset


def _check_fits(declared: Value, shape: Sequence[int | None]) -> None:
    if declared.shape is None:
        return
    pairs = zip(declared.shape, shape, strict=False)
    if len(shape) != len(declared.shape) or any(a is not None and a != b for a, b in pairs):
        shown = ", ".join("?" if extent is None else str(extent) for extent in declared.shape)
        raise RefusalError(f"expected the shape ({shown}), got {tuple(shape)}")


def _with_shape(given: Input, extents: Sequence[int | str]) -> Input:
    is_extent = [
        isinstance(e, str) or (isinstance(e, int | np.integer) and e >= 0) for e in extents
    ]
    if isinstance(extents, str) or not all(is_extent):
        raise RefusalError(f"expected a list of extents and symbols, got {extents!r}")
    shape = tuple(None if isinstance(extent, str) else int(extent) for extent in extents)
    _check_fits(given.value, shape)
    symbols = tuple(extent if isinstance(extent, str) else "" for extent in extents)
    return Input(given.name, Value(given.value.dtype, shape), symbols)


def _fixed(declared: Value, content: object) -> Value:
    try:
        given = np.asarray(content)
        with np.errstate(all="ignore"):
            array = given.astype(declared.dtype)
    except (ValueError, TypeError, OverflowError):
        raise RefusalError(f"expected numbers, got {content!r}") from None
    if given.dtype.kind not in "biuf" or (array.dtype.kind != "f" and (array != given).any()):
        raise RefusalError(f"expected values of {declared.dtype}, got {content!r}")
    if not array.shape and declared.shape and None not in declared.shape:
        array = np.full([extent or 0 for extent in declared.shape], array)
    _check_fits(declared, array.shape)
    return constant(array)


def inputs_of(
    graph: onnx.GraphProto, shapes: Mapping[str, Sequence[int | str]], values: Mapping[str, object]
) -> list[Input]:
    """Those that `values` fixes are constants. One with an initializer is left to that."""
    initialized = {tensor.name for tensor in graph.initializer} - values.keys() - shapes.keys()
    declared = [info for info in graph.input if info.name not in initialized]
    names = [info.name for info in declared]
    for name in sorted({*shapes, *values} - {*names}):
        raise RefusalError(
            f"it has no input {name!r}; its inputs are {', '.join(map(repr, names))}"
        )
    inputs = []
    for info in declared:
        try:
            symbols = tuple(dim.dim_param for dim in info.type.tensor_type.shape.dim)
            found = Input(info.name, value_of_type(info.type), symbols)
            check_supported(found.value.dtype)
            if info.name in shapes:
                found = _with_shape(found, shapes[info.name])
            if info.name in values:
                found = found._replace(value=_fixed(found.value, values[info.name]))
            if (found.value.rank or 0) > MOST_RANK:
                raise RefusalError(
                    f"expected a rank of at most {MOST_RANK}, got {found.value.rank}"
                )
        except RefusalError as error:
            raise RefusalError(f"the input {info.name!r}: {error}") from None
        inputs.append(found)
    return inputs
