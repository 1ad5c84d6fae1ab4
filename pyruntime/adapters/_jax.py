"""Functions for JAX. Python only traces them; XLA calls the handler in native/xla.c."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import pyruntime._adapters as loops
from pyruntime._values import numpy_dtype
from pyruntime.adapters._kernel import NO_DEFAULT, Kernel, Parameter, Role
from pyruntime.adapters._plan import make_plan
from pyruntime.adapters._recipes import Recipe, unique_name
from pyruntime.adapters._shapes import ShapeRule
from pyruntime.types import PrimType, StringType, TensorType

_TARGET = "anyrt_call"
# Those of the table in native/xla.c.
_DTYPES = {
    *(np.dtype(code).name for code in "?bBhHiIlLefdFD"),
    *("bfloat16", "float8_e5m2", "float8_e4m3fn"),
}

jax.ffi.register_ffi_target(_TARGET, loops.xla_handler(), platform="cpu")


class _Call(NamedTuple):
    """What is compiled into a call."""

    plan: str
    results: tuple[Any, ...]


def _trace(call: _Call, *operands: Any) -> Any:
    function = jax.ffi.ffi_call(_TARGET, call.results, vmap_method="expand_dims")
    return function(*operands, plan=call.plan, rank=np.int64(call.results[0].ndim))


_compiled = jax.jit(_trace, static_argnums=0)


def _signature_of(inputs: Sequence[Parameter]) -> inspect.Signature:
    parameters: list[inspect.Parameter] = []
    may_have_default = True
    for each in reversed(inputs):
        if each.is_keyword_only:
            kind: Any = inspect.Parameter.KEYWORD_ONLY
        else:
            kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
            may_have_default &= each.default is not NO_DEFAULT
        default = each.default if may_have_default else NO_DEFAULT
        parameters.insert(0, inspect.Parameter(each.name, kind, default=default))
    return inspect.Signature(parameters)


class JaxFunction:
    """What `to_jax` returns."""

    def __init__(self, recipe: Recipe) -> None:
        kernel = Kernel(recipe, recipe.functions[0], (TensorType, PrimType, StringType))
        kernel.require_outputs()
        kernel.refuse_hidden_writes()
        self._shape_rule = ShapeRule(kernel)
        typed = [each for each in kernel.inputs if each.dtype is not None]
        kernel.require_dtypes([*typed, *self._shape_rule.outputs], _DTYPES.__contains__, "JAX")
        self._recipe, self._kernel = recipe, kernel
        self._name = unique_name(kernel.name, kernel.describe())
        self._plans: dict[tuple[tuple[str, str | None], ...], str] = {}
        self._plan_for(())
        self.__name__ = self.__qualname__ = kernel.name.rpartition(".")[2]
        self.__doc__ = kernel.function.__doc__
        self.__signature__ = _signature_of(kernel.inputs)

    def __repr__(self) -> str:
        return f"<JAX function {self._kernel.name}{self.__signature__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe.reduce()

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        kernel = self._kernel
        try:
            bound = self.__signature__.bind(*args, **keywords)
        except TypeError as error:
            raise TypeError(f"{kernel.name}{self.__signature__}: {error}") from None
        bound.apply_defaults()
        values = [self._checked(each, bound.arguments[each.name]) for each in kernel.inputs]
        for index in self._shape_rule.counts:
            if isinstance(values[index], jax.core.Tracer):
                raise TypeError(
                    f"{kernel.name}: argument {kernel.inputs[index].name!r} is an extent, so it "
                    "expects an int, got a traced value; name it in jit's static_argnames"
                )
        constants, operands = [], []
        for parameter, value in zip(kernel.inputs, values, strict=True):
            if value is None or isinstance(value, str):
                constants.append((parameter.name, value))
            elif isinstance(value, int | float):
                operands.append(np.array([value], parameter.dtype).view(np.uint8))
            else:
                operands.append(value)
        call = _Call(self._plan_for(tuple(constants)), self._results(values))
        outputs = _compiled(call, *operands)
        return outputs[0] if len(outputs) == 1 else outputs

    def _plan_for(self, constants: tuple[tuple[str, str | None], ...]) -> str:
        """XLA has no operand for None or a string, so each choice of those has its own plan."""
        if constants not in self._plans:
            name = self._name + (ascii(dict(constants)) if constants else "")
            loops.xla_publish(name, make_plan(self._kernel, dict(constants)))
            self._plans[constants] = name
        return self._plans[constants]

    def _results(self, values: Sequence[Any]) -> tuple[Any, ...]:
        given = dict(zip((each.name for each in self._kernel.inputs), values, strict=True))
        shapes = iter(self._shape_rule(values))
        results = []
        for output in self._kernel.outputs:
            if output.role is Role.UPDATED:
                shape, dtype = given[output.name].shape, given[output.name].dtype
            else:
                shape, dtype = next(shapes), self._dtype_of(output)
            results.append(jax.ShapeDtypeStruct(shape, dtype))
        return tuple(results)

    def _dtype_of(self, parameter: Parameter) -> Any:
        """Without 64-bit mode a number is narrowed, as in JAX. A tensor cannot be."""
        declared = numpy_dtype(str(parameter.dtype))
        dtype = jax.dtypes.canonicalize_dtype(declared)
        if parameter.is_tensor and dtype != declared:
            remedy = "call jax.config.update('jax_enable_x64', True)"
            raise self._kernel.refusal(parameter, "needs JAX's 64-bit mode", remedy)
        return dtype

    def _checked(self, parameter: Parameter, value: Any) -> Any:
        """An argument as an array, or as a Python value if it is a number that is not traced."""
        if value is None and parameter.is_optional:
            return None
        if parameter.is_tensor:
            return self._as_tensor(parameter, value)
        if isinstance(value, jax.core.Tracer):
            return self._as_traced_number(parameter, value)
        if isinstance(value, jax.Array | np.ndarray) and value.ndim == 0:
            value = value.item()
        if not parameter.type.accepts(value):
            raise self._misfit(parameter, value)
        return parameter.type._cast(value)

    def _as_tensor(self, parameter: Parameter, value: Any) -> Any:
        expected = None if parameter.dtype is None else self._dtype_of(parameter)
        try:
            array = value if isinstance(value, jax.Array) else jnp.asarray(value)
        except (TypeError, ValueError):
            raise self._misfit(parameter, value) from None
        fits = array.dtype.name in _DTYPES if expected is None else array.dtype == expected
        if not fits:
            raise self._misfit(parameter, array)
        return array

    def _as_traced_number(self, parameter: Parameter, value: Any) -> Any:
        """Its range is checked when the function is called."""
        is_float = jnp.issubdtype(value.dtype, jnp.floating)
        is_whole = jnp.issubdtype(value.dtype, jnp.integer) or value.dtype == np.bool_
        takes_float = "float" in str(parameter.dtype)
        fits = isinstance(parameter.type, PrimType) and (is_whole or (is_float and takes_float))
        if value.ndim != 0 or not fits:
            raise self._misfit(parameter, value)
        return value.astype(np.float32) if is_float and value.dtype.itemsize < 4 else value

    def _misfit(self, parameter: Parameter, value: Any) -> TypeError:
        is_array = isinstance(value, jax.Array | np.ndarray)
        got = f"an array of {value.dtype} and the shape {value.shape}" if is_array else repr(value)
        return TypeError(
            f"{self._kernel.name}: argument {parameter.name!r} expects {parameter.type}, got {got}"
        )
