"""Plugins' classes. callpath/classes.c makes each class, and this gives it its attributes."""

from __future__ import annotations

import functools
from types import WrapperDescriptorType
from typing import Any

from pyruntime._binding import bridge, c_string, ffi, lib, native, pointer_to
from pyruntime._binding.descriptions import ClassInfo, ExportInfo, describe
from pyruntime._declared.pickling import allow_pickling
from pyruntime._object import Class, Object
from pyruntime._parameters import python_name

_ARITHMETIC = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift"
OPERATORS = frozenset(
    [f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge")]
    + [f"__{side}{name}__" for name in _ARITHMETIC.split() for side in ("", "r", "i")]
)
# A class that has the first of these gets the second, which returns the object itself.
IMPLIED = {"__next__": "__iter__", "__exit__": "__enter__"}
# Release 0.1 let a function Class_name have any name, and these would break the class.
_RESERVED = ("__init__", "__new__", "__del__", "__class__", "__getattribute__", "__doc__")


def _list_members(instance: object) -> list[str]:
    return [name for name in object.__dir__(instance) if not hasattr(Instance, name)]


def _init_subclass(cls: Any, /, **options: object) -> None:
    """A subclass's __del__ must not take the place of the finalizer in callpath/collector.c."""
    super(Instance, cls).__init_subclass__(**options)
    finalizers = [vars(base)["__del__"] for base in cls.__mro__ if "__del__" in vars(base)]
    ours = [found for found in finalizers if isinstance(found, WrapperDescriptorType)]
    if not ours or finalizers[0] is ours[0]:
        return

    def finalize(self: object) -> None:
        try:
            finalizers[0](self)
        finally:
            if type(self) is cls:  # or a subclass's own is still under way
                ours[0](self)

    cls.__del__ = finalize


Instance = native.make_instance_base(Object)
Instance.__doc__ = "The base of the classes that C plugins define."
Instance.__dir__ = _list_members
Instance.__init_subclass__ = classmethod(_init_subclass)
# A native object has one Python object, so identity is all that these need.
for _name in ("__eq__", "__hash__", "__repr__"):
    setattr(Instance, _name, getattr(object, _name))


def members_of(module: object, name: str) -> tuple[ExportInfo, ...]:
    pointer = pointer_to(module, "AnyrtModule")
    members: tuple[ExportInfo, ...] = describe(bridge.describe_members, pointer, c_string(name))
    return tuple(
        member
        for member in members
        if member.kind == lib.EXPORT_MEMBER or member.member not in _RESERVED
    )


def attribute_name(member: ExportInfo) -> str:
    """A method that is called Class_name keeps its name, even if that is a keyword."""
    name = str(member.member)
    return python_name(name) if member.kind == lib.EXPORT_MEMBER else name


def _signature_of(member: ExportInfo) -> Any:
    from pyruntime._signatures import method_signature

    return method_signature(member)


def _method(cls: type, info: ClassInfo, member: ExportInfo, binds_natively: bool) -> Any:
    name = attribute_name(member)
    names = {
        "__name__": name,
        "__qualname__": f"{info.name}.{name}",
        "__module__": cls.__module__,
        "__doc__": member.spec.doc or None,
        "__objclass__": cls,
        "_make_signature": functools.partial(_signature_of, member),
    }
    return native.method(
        info.module, member.index, member.member in OPERATORS, binds_natively, names
    )


def _itself(self: object) -> object:
    """Return the object itself."""
    return self


def has_protocols(members: tuple[ExportInfo, ...]) -> bool:
    """In a class as release 0.1 declared them, a method such as __len__ is only a method."""
    return any(member.kind == lib.EXPORT_MEMBER for member in members)


def _attributes(cls: type, info: ClassInfo, members: tuple[ExportInfo, ...]) -> dict[str, Any]:
    attributes: dict[str, Any] = {"__doc__": info.doc}
    is_plain = not has_protocols(members)
    for member in members:  # a getter comes before its setter
        name = attribute_name(member)
        method = _method(cls, info, member, binds_natively=is_plain)
        if member.role == lib.MEMBER_GETTER:
            attributes[name] = property(method)
        elif member.role == lib.MEMBER_SETTER:
            attributes[name] = attributes[name].setter(method)
        elif member.role == lib.MEMBER_STATIC and name != "__init__":
            attributes[name] = staticmethod(method)
        else:
            attributes[name] = method
    if is_plain:
        return attributes
    for present, implied in IMPLIED.items():
        if present in attributes:
            attributes.setdefault(implied, _itself)
    if "__eq__" in attributes:
        attributes.setdefault("__hash__", None)
    if "__getstate__" in attributes and "__setstate__" in attributes:
        allow_pickling(attributes, info)
    return attributes


def class_at(type_index: int) -> type:
    """The class for a type index. The caller holds its plugin, or one of its objects."""
    published = native.published_class(type_index)
    if published is not None:
        return published
    info: ClassInfo = describe(bridge.describe_plugin_class, ffi.NULL, type_index)
    cls = native.make_class(type_index)
    members = members_of(info.module, info.name)
    attributes = _attributes(cls, info, members)
    for attribute in attributes.values():
        native.defer_counting(attribute)  # they last until the collector frees the class anyway
    if has_protocols(members):
        for name, attribute in attributes.items():
            setattr(cls, name, attribute)
            if hasattr(type(attribute), "__set_name__"):
                attribute.__set_name__(cls, name)
    else:
        native.add_plainly(cls, attributes)
    return native.publish_class(type_index, cls)


def get_class(key: str) -> Any:
    """Return the class that a loaded plugin registered under `key`, or raise KeyError."""
    info: ClassInfo | None = describe(bridge.describe_plugin_class, c_string(key), 0)
    members = members_of(info.module, info.name) if info else ()
    # A class as release 0.1 declared them keeps its stand-in, whose isinstance spans reloads.
    if info and has_protocols(members):
        return class_at(info.type_index)
    return Class(key)
