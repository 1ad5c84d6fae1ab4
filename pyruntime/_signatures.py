"""Between Python's signatures and the runtime's function types, in both directions."""

from __future__ import annotations

import functools
import inspect
import keyword
from collections.abc import Callable
from types import NoneType
from typing import Any

from pyruntime import types
from pyruntime._annotations import Converter, meaning_of, or_none, resolve, same, type_of

Parameter = inspect.Parameter

# How a signature shows the types that Python has a word for.
_SHOWN = {cls.__name__: cls for cls in (bool, int, float, str, bytes)} | {
    "Any": Parameter.empty,
    "None": None,
}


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
            except (TypeError, ValueError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"{self._name}: argument {index + 1} {label!r} {error}") from None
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
        meaning = meaning_of(resolve(parameter.annotation, function))
        declared, convert = or_none(meaning) if parameter.default is None else meaning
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
    result = type_of(resolve(signature.return_annotation, function))
    if isinstance(function, type):  # the annotation is that of __init__
        result = types.AnyType()
    found = types.FuncType(
        params, result, names=names, defaults=defaults, rest=rest, rest_name=rest_name
    )
    plain = all(convert is same for _, convert in converters)
    return found, function if plain else _Adapter(name, function, converters)


class _Annotation:
    """Shows a type in a signature as the runtime writes it."""

    def __init__(self, shown: types.Type) -> None:
        self._shown = shown

    def __repr__(self) -> str:
        return str(self._shown)


def _annotation_of(declared: types.Type) -> object:
    return _SHOWN.get(str(declared), _Annotation(declared))


def python_signature(declared: types.FuncType) -> inspect.Signature:
    """The signature that `inspect` and `help` show for a native function."""
    if declared.params is None:
        return inspect.Signature([Parameter("args", Parameter.VAR_POSITIONAL)])
    parameters: dict[str, Parameter] = {}
    required = declared._required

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
