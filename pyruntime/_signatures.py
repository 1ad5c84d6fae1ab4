"""Between Python's annotations and signatures, and the runtime's types."""

from __future__ import annotations

import array
import enum
import functools
import inspect
import keyword
import os
import pathlib
import sys
import typing
from collections import abc
from collections.abc import Callable
from types import NoneType, SimpleNamespace, UnionType
from typing import Any

from pyruntime import types
from pyruntime._binding import imported
from pyruntime._tensor import Tensor
from pyruntime._values import Array, DataType, Device, Map, Shape

Parameter = inspect.Parameter
Converter = Callable[[Any], Any]

_PLAIN: dict[object, str] = {
    None: "None",
    NoneType: "None",
    bool: "bool",
    int: "int",
    float: "float",
    str: "str",
    bytes: "bytes",
    DataType: "dtype",
    Device: "device",
    Shape: "Shape",
    Tensor: "Tensor",
    Array: "list",
    Map: "dict",
}

_CONVERTED = (
    int,
    float,
    complex,
    str,
    bytes,
    list,
    tuple,
    range,
    abc.Mapping,
    bytearray,
    memoryview,
    array.array,
)


def _is(annotation: object, classes: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, classes)


def _is_path(annotation: object) -> bool:
    return annotation is os.PathLike or _is(annotation, pathlib.PurePath)


def _to_torch(tensor: Tensor) -> Any:
    """torch would write to a read-only tensor, and aborts on a negative stride."""
    strides = [tensor._dl.strides[axis] for axis in range(tensor.ndim)]
    unsafe = tensor.readonly or min(strides, default=0) < 0
    return sys.modules["torch"].from_dlpack(tensor._copy(tensor.device) if unsafe else tensor)


def _ndarray_type(arguments: tuple[Any, ...]) -> types.Type:
    """`NDArray[np.float32]` states a dtype; `NDArray[np.floating]` does not."""
    scalar = next(iter(typing.get_args(arguments[1])), None) if len(arguments) == 2 else None
    concrete = scalar in sys.modules["numpy"].sctypeDict.values()
    return types.TensorType(dtype=scalar if concrete else None, device="cpu")


def type_of(annotation: Any) -> types.Type:
    """The runtime's type for an annotation. It is `AnyType` for one that has no such form."""
    if isinstance(annotation, types.Type):
        return annotation
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is typing.Annotated:
        stated = [extra for extra in arguments[1:] if isinstance(extra, types.Type)]
        return stated[0] if stated else type_of(arguments[0])
    if origin in (typing.Union, UnionType):
        return types.union(*map(type_of, arguments))
    if hasattr(origin, "__value__") and origin.__name__ == "NDArray":  # an alias in newer NumPy
        return type_of(origin.__value__[arguments] if arguments else origin.__value__)
    if isinstance(origin, abc.Hashable) and origin in _PLAIN:
        return types.parse(_PLAIN[origin])
    if _is(origin, imported("numpy", "ndarray")):
        return _ndarray_type(arguments)
    if _is(origin, imported("torch", "Tensor")):
        return types.TensorType()
    if _is_path(origin) or _is(origin, str):
        return types.StringType()
    if isinstance(origin, typing.NewType):
        return type_of(origin.__supertype__)
    if origin is typing.Literal:
        return types.union(*(type_of(type(value)) for value in arguments))
    if _is(origin, enum.IntEnum):
        return type_of(int)
    if _is(origin, tuple) and hasattr(origin, "_fields"):
        return types.TupleType([types.AnyType()] * len(origin._fields))
    if origin is abc.Callable or origin is imported("pyruntime", "Function"):
        return types.FuncType.opaque()
    if origin is tuple and arguments and arguments[-1] is not ...:
        return types.TupleType(map(type_of, arguments))
    if origin in (list, tuple, abc.Sequence):
        return types.ListType(*map(type_of, arguments[:1]))
    if origin in (dict, abc.Mapping):
        return types.DictType(*map(type_of, arguments))
    return types.AnyType()


def _same(value: Any) -> Any:
    return value


def _require(expected: type) -> Converter:
    def check(value: Any) -> Any:
        if not isinstance(value, expected):
            raise TypeError(f"expects {expected.__name__}, got {type(value).__name__}")
        return value

    return check


def _union_converter(members: tuple[Any, ...]) -> Converter:
    choices = [(type_of(member), _converter(member)) for member in members]
    if all(convert is _same for _, convert in choices):
        return _same

    def convert_member(value: Any) -> Any:
        problems = []
        for member, convert in choices:
            try:
                if member.accepts(value):
                    return convert(value)
            except TypeError as error:
                problems.append(str(error))
        raise TypeError(" and ".join(problems))

    return convert_member


def _converter(annotation: Any) -> Converter:
    """What turns a value that has passed the runtime's check into the annotated class."""
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is typing.Annotated:
        return _converter(arguments[0])
    if origin in (typing.Union, UnionType):
        return _union_converter(arguments)
    if _is(origin, imported("numpy", "ndarray")) or getattr(origin, "__name__", "") == "NDArray":
        return Tensor.numpy
    if _is(origin, imported("torch", "Tensor")):
        return _to_torch
    if _is_path(origin):
        return pathlib.Path
    if _is(origin, enum.Enum) and issubclass(origin, int | str):
        return typing.cast(Converter, origin)
    if _is(origin, tuple) and hasattr(origin, "_fields"):
        return typing.cast(Converter, origin._make)
    inner = [_converter(argument) for argument in arguments if argument is not ...] or [_same] * 2
    if origin is tuple and arguments and arguments[-1] is not ...:
        return lambda items: tuple(f(item) for f, item in zip(inner, items, strict=True))
    if inner[-1] is not _same:  # an Array or a Map would do, but its items would not
        origin = {abc.Sequence: list, abc.Mapping: dict}.get(origin, origin)
    if origin in (list, tuple):
        return lambda items: origin(map(inner[0], items))
    if origin is dict:
        return lambda items: {inner[0](key): inner[1](value) for key, value in items.items()}
    # Only objects that travel opaquely come back as instances of their own class.
    converted = (*_CONVERTED, imported("numpy", "generic"))
    if type(origin) is type and origin not in (object, Parameter.empty, Any):
        opaque = isinstance(type_of(origin), types.AnyType) and not issubclass(origin, converted)
        return _require(origin) if opaque else _same
    return _same


def _resolve(annotation: Any, function: Callable[..., Any]) -> Any:
    """Evaluate the quoted parts of an annotation. One that cannot be evaluated checks nothing."""
    plain = inspect.unwrap(function.func if isinstance(function, functools.partial) else function)
    module = sys.modules.get(getattr(plain, "__module__", ""))
    names = getattr(plain, "__globals__", vars(module) if module else {})
    try:
        for _ in range(2):  # quoted, and then postponed too
            annotation = eval(annotation, names) if isinstance(annotation, str) else annotation
        holder = SimpleNamespace(__annotations__={"it": annotation})
        return typing.get_type_hints(holder, names, include_extras=True)["it"]
    except Exception:
        return Any


def _default_of(parameter: Parameter, declared: types.Type) -> object:
    """The default as the runtime can state it, or `...` to leave it to the function."""
    plain = type(parameter.default) in (NoneType, bool, int, float, str)
    return parameter.default if plain and declared.accepts(parameter.default) else ...


class _Adapter:
    """Calls a function with its arguments in the classes that it is annotated with."""

    def __init__(
        self, name: str, function: Callable[..., Any], converters: list[tuple[str, Converter]]
    ) -> None:
        self.__wrapped__ = function
        self._name, self._converters = name, converters

    def __call__(self, *args: Any) -> Any:
        converted = []
        for index, value in enumerate(args):
            label, convert = self._converters[min(index, len(self._converters) - 1)]
            try:
                converted.append(convert(value))
            except TypeError as error:
                raise TypeError(f"{self._name}: argument {index + 1} {label!r} {error}") from None
        return self.__wrapped__(*converted)


def unadapted(body: Any) -> Any:
    """The function that `adapt` was given."""
    return body.__wrapped__ if isinstance(body, _Adapter) else body


def without_keywords(
    heading: str, body: Any, args: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[Callable[..., Any], list[Any]]:
    """Restate a call with just the arguments given, in order, for native code to pass on.

    Skipped defaults then stay Python's own objects, and keyword-only parameters can be reached.
    """
    function = unadapted(body)
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*args, **keywords)
    except TypeError as error:
        raise TypeError(f"{heading}: {error}") from None
    named = [
        parameter.replace(kind=Parameter.POSITIONAL_OR_KEYWORD, default=Parameter.empty)
        for name, parameter in signature.parameters.items()
        if name in bound.arguments
        and parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    ]

    @functools.wraps(function)
    def restated(*values: Any) -> Any:
        bound.arguments.update(zip((parameter.name for parameter in named), values, strict=True))
        return function(*bound.args, **bound.kwargs)

    vars(restated)["__signature__"] = signature.replace(parameters=named)
    return restated, [bound.arguments[parameter.name] for parameter in named]


def adapt(name: str, function: Callable[..., Any]) -> tuple[types.FuncType, Callable[..., Any]]:
    """Derive a function's type, and the callable that native code should call."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # some builtins have none
        return types.FuncType.opaque(), function
    params, names, defaults, converters = [], [], [], []
    rest, rest_name = None, ""
    for parameter in signature.parameters.values():
        optional = parameter.default is not Parameter.empty
        if parameter.kind is Parameter.KEYWORD_ONLY and not optional:
            raise TypeError(
                f"cannot register {name!r}: native callers pass no keywords, so its keyword-only "
                f"parameter {parameter.name!r} needs a default"
            )
        if parameter.kind > Parameter.VAR_POSITIONAL:
            continue
        annotation = _resolve(parameter.annotation, function)
        declared, convert = type_of(annotation), _converter(annotation)
        if parameter.default is None and not declared.accepts(None):  # as in `x: int = None`
            declared = types.union(declared, types.NoneType())
            convert = _union_converter((None, annotation))
        converters.append((parameter.name, convert))
        if parameter.kind is Parameter.VAR_POSITIONAL:
            rest, rest_name = declared, parameter.name
            continue
        params.append(declared)
        names.append(parameter.name)
        if optional:
            # Other callables, such as ufuncs, may tell a default from the same value passed.
            stated = inspect.isfunction(function)
            defaults.append(_default_of(parameter, declared) if stated else ...)
    result = type_of(_resolve(signature.return_annotation, function))
    if isinstance(function, type):  # the annotation is that of __init__
        result = types.AnyType()
    found = types.FuncType(params, result, False, names, defaults, rest, rest_name)
    plain = all(convert is _same for _, convert in converters)
    return found, function if plain else _Adapter(name, function, converters)


class _Annotation:
    """Shows a type in a signature as the runtime writes it."""

    def __init__(self, shown: types.Type) -> None:
        self._shown = shown

    def __repr__(self) -> str:
        return str(self._shown)


def _annotation_of(declared: types.Type) -> object:
    classes = {text: cls for cls, text in _PLAIN.items() if cls in (bool, int, float, str, bytes)}
    special = {"Any": Parameter.empty, "None": None}
    return (classes | special).get(str(declared), _Annotation(declared))


def python_signature(declared: types.FuncType) -> inspect.Signature:
    """The signature that `inspect` and `help` show for a native function."""
    if declared.params is None:
        return inspect.Signature([Parameter("args", Parameter.VAR_POSITIONAL)])
    parameters: dict[str, Parameter] = {}
    required = len(declared.params) - len(declared.defaults)

    def add(name: str, kind: Any, annotation: types.Type, default: object) -> None:
        name = name if name.isidentifier() else f"arg{len(parameters)}"
        while keyword.iskeyword(name) or name in parameters:
            name += "_"
        shown = _annotation_of(annotation)
        parameters[name] = Parameter(name, kind, default=default, annotation=shown)

    for index, (name, param) in enumerate(zip(declared.names, declared.params, strict=True)):
        default = declared.defaults[index - required] if index >= required else Parameter.empty
        add(name, Parameter.POSITIONAL_OR_KEYWORD, param, default)
    if declared.rest is not None:
        add(declared.rest_name or "args", Parameter.VAR_POSITIONAL, declared.rest, Parameter.empty)
    result = _annotation_of(declared.result)
    return inspect.Signature(list(parameters.values()), return_annotation=result)
