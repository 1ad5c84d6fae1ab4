"""A function as the adapters see it: which parameters are inputs, outputs or fixed."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from types import BuiltinFunctionType, MethodType
from typing import Any, TypeAlias

from pyruntime._adapters import MOST_OPERANDS
from pyruntime._binding import c_string, is_really, lib, native, new_value, pointer_to
from pyruntime._function import Function
from pyruntime._parameters import parameter_names
from pyruntime._registry import _as_function
from pyruntime._signatures import unadapted
from pyruntime.adapters._recipes import Recipe
from pyruntime.types import (
    NoneType,
    PointerType,
    PrimType,
    StringType,
    TensorType,
    TupleType,
    Type,
    UnionType,
)
from pyruntime.types._extents import Extent
from pyruntime.types._tensors import extents_of

Shapes: TypeAlias = Mapping[str, Sequence[Extent | str] | Callable[..., Sequence[Any]]]

NO_DEFAULT = inspect.Parameter.empty
_NOUNS = {TensorType: "tensor", PrimType: "number", StringType: "str", PointerType: "pointer"}


class Role(enum.Enum):
    FIXED = enum.auto()  # the adapter passes one value every time
    INPUT = enum.auto()
    UPDATED = enum.auto()  # both read and written
    OUTPUT = enum.auto()
    RESULT = enum.auto()  # what the function returns, or an item of that


@dataclass(frozen=True)
class Parameter:
    """A parameter or a result."""

    name: str
    type: Type  # without `| None`, unless it is fixed
    role: Role
    default: Any = NO_DEFAULT  # or the fixed value
    is_optional: bool = False
    is_keyword_only: bool = False
    shape_rule: Callable[..., Sequence[Any]] | None = None

    @property
    def is_tensor(self) -> bool:
        return isinstance(self.type, TensorType)

    @property
    def dtype(self) -> str | None:
        dtype = getattr(self.type, "dtype", None)
        return None if dtype is None else str(dtype)

    @property
    def extents(self) -> tuple[Extent | None, ...] | None:
        """None if the rank is unknown. What is no tensor has no axes."""
        return extents_of(self.type) if self.is_tensor else ()


def native_function(function: object) -> Function | None:
    """The runtime's function that this is, or that a builtin, a method or a partial calls."""
    if type(function) is partial:
        return native_function(function.func)
    if is_really(function, Function):
        return function
    if type(function) is BuiltinFunctionType:
        held = native.hold(function)
        found = native.read(held._address)  # any other builtin comes back as itself
        return found if is_really(found, Function) else None
    if type(function) is MethodType and type(function.__func__).__module__ == native.__name__:
        owner, name = pointer_to(function.__self__), c_string(function.__name__)
        method: Function = new_value(lib.anyrt_object_get, owner, name)
        return method
    return None


def _unwrap(function: Callable[..., Any]) -> tuple[Function, partial[Any] | None]:
    """The runtime's function, and the partial that fixes some of its parameters."""
    bound = function if type(function) is partial else None
    target = bound.func if bound else function
    name = getattr(target, "__name__", None) or "function"
    found = native_function(target) or _as_function(name, target)
    if bound is None or found._callable is None:
        return found, bound
    # A Python function's keyword-only parameters are not in its native signature.
    shown = {key: value for key, value in bound.keywords.items() if key in found.type.names}
    hidden = {key: value for key, value in bound.keywords.items() if key not in shown}
    if hidden:
        found = _as_function(found._full_name, partial(unadapted(found._callable), **hidden))
    return found, partial(found, *bound.args, **shown)


class Kernel:
    """Reads a signature, and refuses what no adapter can express.

    `kinds` are the types that the adapter can pass. Other parameters need a default or a value
    from `functools.partial`, and so do those outside `only`, if that is given.
    """

    def __init__(
        self,
        recipe: Recipe,
        function: Callable[..., Any],
        kinds: tuple[type[Type], ...],
        only: Sequence[str] | None = None,
    ) -> None:
        self._adapter, self._kinds, self._only = recipe.adapter.__name__, kinds, only
        if not callable(function):
            raise TypeError(f"{self._adapter}: expected a function, got {type(function).__name__}")
        self.function, bound = _unwrap(function)
        self.name: str = self.function._full_name
        declared = self.function.type
        if declared.params is None or declared.rest is not None:
            raise TypeError(
                f"{self._adapter}({self.name}): expected a fixed list of typed parameters, got "
                f"{declared}; wrap it in a function that declares them"
            )
        self.returns_tuple = isinstance(declared.result, TupleType)
        self.parameters = self._read_parameters(self._fixed_values(bound)) + self._read_results()
        self._mark_updated(recipe.options.get("inplace", ()))
        self._refine_shapes(recipe.options["shapes"])
        self.inputs = self._having(Role.INPUT, Role.UPDATED)
        self.outputs = self._having(Role.UPDATED, Role.OUTPUT, Role.RESULT)
        self._check_operands()

    def refusal(self, parameter: Parameter, problem: str, remedy: str) -> TypeError:
        noun = "the result" if parameter.role is Role.RESULT else "parameter"
        about = f"{noun} '{parameter.name}: {parameter.type}'"
        return TypeError(f"{self._adapter}({self.name}): {about} {problem}; {remedy}")

    def require_outputs(self) -> None:
        if not self.outputs:
            raise TypeError(
                f"{self._adapter}({self.name}): expected a result or a writable tensor, got "
                f"{self.function.type}; declare what it writes to as writable"
            )

    def refuse_hidden_writes(self) -> None:
        """For a compiler, which merges or drops calls unless it knows of all that they write."""
        for parameter in self._having(Role.FIXED):
            if getattr(parameter.type, "writable", False) and parameter.default is not None:
                remedy = "pass it in each call, and name it in `inplace`"
                raise self.refusal(parameter, "is writable, and has a fixed value", remedy)

    def require_dtypes(
        self, parameters: Sequence[Parameter], is_known: Callable[[str], bool], framework: str
    ) -> None:
        for parameter in parameters:
            if parameter.dtype is None:
                remedy = "declare one, with a function for each dtype"
                raise self.refusal(parameter, "has no dtype", remedy)
            if not is_known(parameter.dtype):
                remedy = "declare another dtype"
                raise self.refusal(parameter, f"has a dtype that {framework} cannot pass", remedy)

    def describe(self) -> str:
        """All that a compiler may have learnt of the adapter."""
        return repr(
            [
                (each.name, str(each.type), each.role.name, describe_code(each.shape_rule))
                for each in self.parameters
            ]
        )

    def _having(self, *roles: Role) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.role in roles]

    def _fixed_values(self, bound: partial[Any] | None) -> dict[str, Any]:
        if bound is None:
            return {}
        names = parameter_names(self.function.type.names)
        signature = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        )
        try:
            return dict(signature.bind_partial(*bound.args, **bound.keywords).arguments)
        except TypeError as error:
            raise TypeError(f"{self._adapter}({self.name}): the partial: {error}") from None

    def _read_parameters(self, fixed: dict[str, Any]) -> list[Parameter]:
        declared = self.function.type
        assert declared.params is not None
        defaults = [NO_DEFAULT] * declared._required + list(declared.defaults)
        positional = len(declared.params) - declared.keyword_only
        parameters = []
        for index, name in enumerate(parameter_names(declared.names)):
            default = fixed.get(name, defaults[index])
            if default is ...:  # only Python's own signature has it
                default = self.function._keywords.get(name, NO_DEFAULT)
            parameter = Parameter(name, declared.params[index], Role.FIXED, default)
            if name not in fixed:
                parameter = self._opened(replace(parameter, is_keyword_only=index >= positional))
            if parameter.role is Role.FIXED and not parameter.type.accepts(default):
                remedy = "give functools.partial a value of that type"
                raise self.refusal(parameter, f"cannot take {default!r}", remedy)
            parameters.append(parameter)
        return parameters

    def _opened(self, parameter: Parameter) -> Parameter:
        """The parameter as an input or an output, if the adapter can pass it."""
        whole = parameter.type
        members = whole.members if isinstance(whole, UnionType) else (whole,)
        plain, *others = [one for one in members if not isinstance(one, NoneType)] or [whole]
        remedy = f"fix its value with functools.partial(function, {parameter.name}=...)"
        if others or not isinstance(plain, self._kinds):
            problem = f"is not a {self._nouns(self._kinds)}"
        elif self._only is not None and parameter.name not in self._only:
            problem, remedy = "is not in the prototype", f"name it there, or {remedy}"
        else:
            role = Role.OUTPUT if isinstance(plain, TensorType) and plain.writable else Role.INPUT
            return replace(parameter, type=plain, role=role, is_optional=len(members) > 1)
        if parameter.default is NO_DEFAULT:
            raise self.refusal(parameter, problem, remedy)
        return parameter

    def _read_results(self) -> list[Parameter]:
        declared = self.function.type.result
        if isinstance(declared, NoneType):
            return []
        named = {"return": declared}
        if isinstance(declared, TupleType):
            named = {f"return[{index}]": field for index, field in enumerate(declared.fields)}
        results = [Parameter(name, field, Role.RESULT) for name, field in named.items()]
        kinds = tuple(kind for kind in self._kinds if kind is not StringType)
        for result in results:
            if not isinstance(result.type, kinds):
                remedy = "declare it as one, or as None"
                raise self.refusal(result, f"is not a {self._nouns(kinds)}", remedy)
        return results

    @staticmethod
    def _nouns(kinds: Sequence[Any]) -> str:
        *first, last = (_NOUNS[kind] for kind in kinds)
        return f"{', a '.join(first)} or a {last}"

    def _index_of(self, name: str, option: str, among: list[Parameter], noun: str) -> int:
        names = [parameter.name for parameter in among]
        if name not in names:
            raise ValueError(
                f"{self._adapter}({self.name}): {option}: expected one of its {noun} {names}, "
                f"got {name!r}"
            )
        return [parameter.name for parameter in self.parameters].index(name)

    def _mark_updated(self, names: Sequence[str]) -> None:
        writable = self._having(Role.OUTPUT)
        for name in names:
            index = self._index_of(name, "inplace", writable, "writable tensors")
            self.parameters[index] = replace(
                self.parameters[index], role=Role.UPDATED, default=NO_DEFAULT, is_optional=False
            )

    def _refine_shapes(self, shapes: Shapes) -> None:
        tensors = [p for p in self.parameters if p.is_tensor and p.role is not Role.FIXED]
        for name, shape in shapes.items():
            index = self._index_of(name, "shapes", tensors, "tensors")
            parameter = self.parameters[index]
            assert isinstance(parameter.type, TensorType)
            if callable(shape) and parameter.role in (Role.INPUT, Role.UPDATED):
                raise self.refusal(parameter, "is an input", "give `shapes` its extents")
            if callable(shape):
                self.parameters[index] = replace(parameter, shape_rule=shape)
                continue
            try:
                refined = parameter.type.replace(shape=shape, ndim=parameter.type.ndim)
            except (TypeError, ValueError) as error:
                problem = f"cannot have the shape {shape!r} ({error})"
                raise self.refusal(parameter, problem, "give an extent for each axis") from None
            self.parameters[index] = replace(parameter, type=refined)

    def _check_operands(self) -> None:
        count = len(self.parameters) + len(self._having(Role.UPDATED))
        if count > MOST_OPERANDS:
            raise TypeError(
                f"{self._adapter}({self.name}): expected at most {MOST_OPERANDS} parameters and "
                f"results, got {count}; gather some in a tensor"
            )
        for parameter in (*self.inputs, *self.outputs):
            if getattr(parameter.type, "device", None) not in (None, "cpu"):
                remedy = "adapters pass tensors on the CPU, so call the function directly"
                raise self.refusal(parameter, "is on another device", remedy)


def describe_code(function: object) -> str:
    """Text that changes when a Python function does, and has no address in it."""
    if isinstance(function, partial):
        fixed = [*enumerate(function.args), *function.keywords.items()]
        plain = [pair for pair in fixed if isinstance(pair[1], int | float | str)]
        return describe_code(function.func) + repr(plain)
    code = getattr(function, "__code__", None)
    if code is None:
        return type(function).__name__
    values = [*code.co_consts, *(getattr(function, "__defaults__", None) or ())]
    values += map(getattr(function, "__globals__", {}).get, code.co_names)
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # it is still empty
            values.append(cell.cell_contents)
    constants = [value for value in values if isinstance(value, int | float | str)]
    return repr((code.co_name, code.co_code, code.co_names, constants))
