"""From the C parser's nodes to types."""

from __future__ import annotations

from typing import Any

from pyruntime._values import name_of
from pyruntime.types import _kinds as kinds
from pyruntime.types import _tree as tree
from pyruntime.types._extents import extent_from
from pyruntime.types._tree import Kind, Node

_PLAIN = {
    str(plain): plain
    for plain in (
        kinds.AnyType(),
        kinds.NoneType(),
        kinds.StringType(),
        kinds.BytesType(),
        kinds.DTypeType(),
        kinds.DeviceType(),
        kinds.PointerType(),
    )
}


def _extents(node: Node) -> Any:
    return tuple(map(extent_from, node.children)) if node.flags & tree.STATES_EXTENTS else None


def _tensor(node: Node) -> kinds.TensorType:
    device = name_of("device", (node.device_type, node.device_id)).removesuffix(":-1")
    return kinds.TensorType(
        _extents(node),
        node.dtype if node.flags & tree.STATES_DTYPE else None,
        node.ndim,
        device if node.device_type else None,
        bool(node.traits & tree.DENSE),
        bool(node.traits & tree.WRITABLE),
    )


def _function(node: Node) -> kinds.FuncType:
    result = kinds.AnyType() if node.result is None else from_tree(node.result)
    pure = bool(node.flags & tree.PURE)
    if node.flags & tree.OPAQUE:
        return kinds.FuncType.opaque(result, pure)
    children = [Node(*child) for child in node.children]
    rest = children.pop() if children and children[-1].flags & tree.VARIADIC else None
    defaults = [
        child.default if child.flags & tree.DEFAULT else ...
        for child in children
        if child.flags & (tree.DEFAULT | tree.OPTIONAL)
    ]
    # A null pointer can only have been written as None.
    defaults = [getattr(default, "value", default) for default in defaults]
    names = [child.label for child in children]
    starred = (from_tree(rest), rest.label) if rest else (None, "")
    return kinds.FuncType(map(from_tree, children), result, pure, names, defaults, *starred)


def from_tree(described: Any) -> kinds.Type:
    node = Node(*described)
    if node.kind == Kind.PRIM:
        return kinds.PrimType(node.dtype)
    if node.kind == Kind.SHAPE:
        return kinds.ShapeType(_extents(node), node.ndim)
    if node.kind == Kind.TENSOR:
        return _tensor(node)
    if node.kind == Kind.FUNCTION:
        return _function(node)
    if node.kind == Kind.OBJECT:
        return kinds.ObjectType(node.name)
    if node.kind == Kind.DTENSOR:
        tensor, mesh, placement = (Node(*child) for child in node.children)
        return kinds.DTensorType(_tensor(tensor), _extents(mesh), _extents(placement))
    children = [from_tree(child) for child in node.children]
    if node.kind == Kind.TUPLE:
        return kinds.TupleType(children)
    if node.kind == Kind.LIST:
        return kinds.ListType(*children)
    if node.kind == Kind.DICT:
        return kinds.DictType(*children)
    return kinds.union(*children) if node.kind == Kind.UNION else _PLAIN[node.name]


def parse(text: str) -> kinds.Type:
    """Read a type from its text, or raise ValueError with the position of the mistake."""
    return from_tree(tree.tree_of(text))
