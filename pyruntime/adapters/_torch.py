"""torch's operators. They call the function as Python does, since that takes torch's tensors."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch.autograd import forward_ad

from pyruntime.adapters._kernel import (
    NO_DEFAULT,
    Kernel,
    Parameter,
    Role,
    describe_code,
    native_function,
)
from pyruntime.adapters._recipes import Recipe, unique_name
from pyruntime.adapters._shapes import ShapeRule
from pyruntime.adapters._torch_updates import separate
from pyruntime.types import PrimType, StringType, TensorType

# Its operators would go when it did.
_library = torch.library.Library("anyrt", "FRAGMENT")


def _has_dtype(name: str) -> bool:
    return isinstance(getattr(torch, name, None), torch.dtype)


def _has_gradient(parameter: Parameter) -> bool:
    """A tensor of any dtype may have one."""
    return parameter.dtype is None or "float" in parameter.dtype or "complex" in parameter.dtype


def _schema_type(parameter: Parameter, index: int) -> str:
    if parameter.is_tensor:
        return f"Tensor(a{index}!)" if parameter.role is Role.UPDATED else "Tensor"
    if isinstance(parameter.type, StringType):
        return "str"
    return {"bool": "bool", "float32": "float", "float64": "float"}.get(
        str(parameter.dtype), "SymInt"
    )


def _literal(value: object) -> str | None:
    """How a schema writes a default, if it can."""
    if isinstance(value, str):
        return json.dumps(value) if value.isascii() and value.isprintable() else None
    if type(value) is float:
        return repr(value) if math.isfinite(value) and not 0 < abs(value) < 1e-300 else None
    if type(value) is int:
        return repr(value) if abs(value) < 2**62 else None
    return repr(value) if value is None or type(value) is bool else None


@cache
def _leads_to_cpu(key_bits: int) -> bool:
    """Whether nothing, such as tracing or a subclass, stands between autograd and the kernel."""
    remaining = torch._C.DispatchKeySet.from_raw_repr(key_bits) & torch._C._after_autograd_keyset
    return bool(remaining.highestPriorityTypeId() == torch._C.DispatchKey.CPU)


class _Operator:
    """What torch's dispatcher calls. It leaves out defaults, and passes some by keyword."""

    def __init__(
        self, kernel: Kernel, backward: Callable[..., Any] | None = None, backward_text: str = ""
    ) -> None:
        """`backward_text` goes into the name, and must change when `backward` does."""
        self._kernel, self._backward = kernel, backward
        self._shape_rule = ShapeRule(kernel)
        kernel.require_dtypes(self._shape_rule.outputs, _has_dtype, "torch")
        self._dtypes = [getattr(torch, str(each.dtype)) for each in self._shape_rule.outputs]
        inputs = list(enumerate(kernel.inputs))
        self._tensors = [index for index, each in inputs if each.is_tensor]
        self._updated = [index for index, each in inputs if each.role is Role.UPDATED]
        if self._updated and backward is not None:
            remedy = "torch has no gradients for such operators, so leave out `backward`"
            raise kernel.refusal(kernel.inputs[self._updated[0]], "is updated in place", remedy)
        self._positional = sum(not each.is_keyword_only for each in kernel.inputs)
        # Where the schema cannot write a default, None stands for it.
        self._unwritten = [
            index
            for index, each in inputs
            if each.default is not NO_DEFAULT and _literal(each.default) is None
        ]

        # The function's arguments are picked from the inputs, the outputs and the fixed values.
        fixed = [each for each in kernel.parameters if each.role is Role.FIXED]
        names = [each.name for each in (*kernel.inputs, *self._shape_rule.outputs, *fixed)]
        declared = [each for each in kernel.parameters if each.role is not Role.RESULT]
        self._picks = [names.index(each.name) for each in declared]
        self._fixed = [each.default for each in fixed]
        self._result_count = len(kernel.parameters) - len(declared)

        schema = self._schema()
        description = schema + kernel.describe() + backward_text
        self.overload = self._register(unique_name(kernel.name, description), schema)

    def _register(self, name: str, schema: str) -> Any:
        _library.define(name + schema, tags=[torch.Tag.pt2_compliant_tag])
        has_device = any(not self._kernel.inputs[index].is_optional for index in self._tensors)
        # Beneath a frame that it skips, torch.compile would otherwise trace these two.
        run, track = torch.compiler.disable(self._run), torch.compiler.disable(self._track)
        _library.impl(name, run, "CPU" if has_device else "CompositeExplicitAutograd")
        _library.impl(name, track, "Autograd", with_keyset=True)
        overload = getattr(torch.ops.anyrt, name).default
        torch.library.register_fake(overload, self._trace, lib=_library)
        return overload

    def _schema(self) -> str:
        inputs = self._kernel.inputs
        parts = []
        for index, parameter in enumerate(inputs):
            if not parameter.name.isascii():
                raise self._kernel.refusal(
                    parameter, "has a name that torch cannot read", "use ASCII"
                )
            if parameter.is_optional and index in self._unwritten:
                problem = "has a default that torch cannot write"
                raise self._kernel.refusal(parameter, problem, "make None its default")
            mark = "?" if parameter.is_optional or index in self._unwritten else ""
            part = f"{_schema_type(parameter, index)}{mark} {parameter.name}"
            later = [parameter] if parameter.is_keyword_only else inputs[index : self._positional]
            if all(each.default is not NO_DEFAULT for each in later):
                part += f"={_literal(parameter.default)}"
            parts.append(part)
        if self._positional < len(parts):
            parts.insert(self._positional, "*")
        results = ", ".join(["Tensor"] * len(self._dtypes))
        return f"({', '.join(parts)}) -> {results if len(self._dtypes) == 1 else f'({results})'}"

    def _complete(self, args: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
        """An argument for each of the kernel's inputs."""
        inputs = self._kernel.inputs
        values = list(args)
        for parameter in inputs[len(args) :]:
            values.append(keywords.get(parameter.name, parameter.default))
        for index in self._unwritten:
            if values[index] is None:
                values[index] = inputs[index].default
        return values

    def _split(self, values: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        """The reverse of `_complete`."""
        names = [each.name for each in self._kernel.inputs[self._positional :]]
        keywords = dict(zip(names, values[self._positional :], strict=True))
        return values[: self._positional], keywords

    def _allocate(self, shapes: list[list[Any]], device: Any) -> list[Any]:
        pairs = zip(shapes, self._dtypes, strict=True)
        return [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in pairs]

    def _trace(self, /, *args: Any, **keywords: Any) -> Any:
        values = self._complete(args, keywords)
        devices = [values[index].device for index in self._tensors if values[index] is not None]
        if len(set(devices)) > 1:
            found = ", ".join(map(str, devices))
            raise RuntimeError(f"{self._kernel.name}: expected tensors on one device, got {found}")
        return _packed(self._allocate(self._shape_rule(values), devices[0] if devices else _CPU))

    def _run(self, /, *args: Any, **keywords: Any) -> Any:
        values = self._complete(args, keywords)
        outputs = self._allocate(self._shape_rule.of_real(values), _CPU)
        stand_ins = separate(self._kernel, values) if self._updated else ()
        choices = values + outputs + self._fixed
        result = self._kernel.function._call_in_order(*[choices[index] for index in self._picks])
        for original, stand_in in stand_ins:
            original.copy_(stand_in)
        if self._result_count:
            results = result if self._kernel.returns_tuple else [result]
            for output, value in zip(outputs[-self._result_count :], results, strict=True):
                self._store(value, output)
        return _packed(outputs)

    def _store(self, value: Any, output: Any) -> None:
        """A result is copied, since it may be a view of an argument or of the plugin's memory."""
        if isinstance(value, int | float):
            output.copy_(torch.tensor(value, dtype=output.dtype, device=_CPU))
            return
        if tuple(value.shape) != output.shape:
            raise ValueError(
                f"{self._kernel.name}: expected a result of the shape {tuple(output.shape)}, got "
                f"{tuple(value.shape)}"
            )
        output.copy_(torch.from_dlpack(_dense(value)))

    def _track(self, keys: Any, /, *args: Any, **keywords: Any) -> Any:
        """Autograd. torch's own helper would drop a forward-mode tangent, which makes it zero."""
        if forward_ad._current_level >= 0:
            self._refuse_tangents([*args, *keywords.values()])
        if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*args, **keywords)):
            return self._below_autograd(keys, args, keywords)
        if self._updated:
            raise RuntimeError(
                f"{self._kernel.name} updates a tensor in place, and so has no gradient, but an "
                "argument requires one; detach the argument, or use torch.no_grad()"
            )
        return _Node.apply(self, keys, *self._complete(args, keywords))

    def _below_autograd(self, keys: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if _leads_to_cpu(keys.raw_repr()) and not self._updated:
            return self._run(*args, **keywords)  # a second dispatch would double the cost
        with torch._C._AutoDispatchBelowAutograd():
            remaining = keys & torch._C._after_autograd_keyset
            return self.overload.redispatch(remaining, *args, **keywords)

    def _refuse_tangents(self, values: Sequence[Any]) -> None:
        for value in values:
            if (
                isinstance(value, torch.Tensor)
                and forward_ad.unpack_dual(value).tangent is not None
            ):
                raise NotImplementedError(
                    f"{self._kernel.name} has no forward-mode gradient; use reverse mode"
                )

    def _gradients(self, values: list[Any], incoming: Sequence[Any]) -> list[Any]:
        """One for each of the kernel's inputs."""
        kernel = self._kernel
        if self._backward is None:
            raise RuntimeError(
                f"{kernel.name} has no gradient; give it one with to_torch(function, backward=...)"
            )
        pairs = zip(incoming, self._shape_rule.outputs, strict=True)
        given = [gradient for gradient, output in pairs if _has_gradient(output)]
        found = self._backward(*given, *values)
        found = found if isinstance(found, tuple | list) else [found]
        wanted = [index for index in self._tensors if _has_gradient(kernel.inputs[index])]
        if len(found) != len(wanted):
            names = [kernel.inputs[index].name for index in wanted]
            raise RuntimeError(
                f"{kernel.name}: expected `backward` to give a gradient for each of {names}, "
                f"got {len(found)}"
            )
        by_index = dict(zip(wanted, found, strict=True))
        return [None if value is None else by_index.get(i) for i, value in enumerate(values)]


class _Node(torch.autograd.Function):  # type: ignore[misc]
    """An operator's place in a graph."""

    @staticmethod
    def forward(context: Any, operator: _Operator, keys: Any, *values: Any) -> Any:
        context.operator = operator
        context.values = list(values)
        for index in operator._tensors:
            context.values[index] = None
        if operator._backward is not None:
            context.save_for_backward(*(values[index] for index in operator._tensors))
        return operator._below_autograd(keys, *operator._split(values))

    @staticmethod
    def backward(context: Any, *incoming: Any) -> Any:
        values = list(context.values)
        for index, tensor in zip(context.operator._tensors, context.saved_tensors, strict=False):
            values[index] = tensor
        gradients = context.operator._gradients(values, incoming)
        for index, gradient in enumerate(gradients):
            if gradient is None and context.needs_input_grad[2 + index]:
                kernel = context.operator._kernel
                raise RuntimeError(
                    f"{kernel.name}: {kernel.inputs[index].name!r} requires a gradient, but "
                    "`backward` gave None; give zeros, or detach the argument"
                )
        return None, None, *gradients


_CPU = torch.device("cpu")
_dense = TensorType(dense=True)._cast  # torch takes no negative strides


def _packed(outputs: list[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None


def _by_position(operator: _Operator) -> Callable[..., Any]:
    """A backward kernel is given all its inputs by position."""
    if operator._positional == len(operator._kernel.inputs):
        return operator.overload  # type: ignore[no-any-return]

    def call(*values: Any) -> Any:
        args, keywords = operator._split(values)
        return operator.overload(*args, **keywords)

    return call


def _read(recipe: Recipe, function: Any) -> Kernel:
    kernel = Kernel(recipe, function, (TensorType, PrimType, StringType))
    kernel.require_outputs()
    kernel.refuse_hidden_writes()
    return kernel


def make_operator(recipe: Recipe) -> Any:
    kernel = _read(recipe, recipe.functions[0])
    backward = recipe.options["backward"]
    if backward is not None and not callable(backward):
        raise TypeError(f"to_torch({kernel.name}): backward: expected a function, got {backward!r}")
    if native_function(backward) is not None:
        plain = Recipe.of(recipe.adapter, (backward,), shapes=None)
        operator = _Operator(_read(plain, backward))
        backward, text = _by_position(operator), operator.overload.name()
    elif isinstance(backward, torch._ops.OpOverload):
        text = backward.name()
    else:
        text = describe_code(backward)
    overload = _Operator(kernel, backward, text).overload
    overload.__reduce_ex__ = lambda protocol: recipe.reduce()
    return overload
