"""Writing the steps as the bytecode of the function `main`."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from pyruntime import _bytecode as bc
from pyruntime import types
from pyruntime._tensor import Tensor
from pyruntime._values import DataType, Shape
from pyruntime.compiler._ir import Block, Formula, Step, Value
from pyruntime.compiler._model import Input


class Emitter:
    """`code` has an empty string before each tensor, which `align_tensors` fills."""

    def __init__(self, inputs: Sequence[Input], block: Block, outputs: Sequence[str]) -> None:
        self.code = bc.Code()
        self.formulas: dict[Formula, int] = {}
        self._instructions: list[bc.Instruction] = []
        self._imports: dict[str, int] = {}
        self._constants: dict[Hashable, bc.Constant] = {}
        self._registers: dict[Value, bc.Register] = {}
        self._register_count = len(inputs)
        self._free: list[bc.Register] = []

        self._take_inputs(inputs)
        self._block(block)
        self._give_outputs(block.outputs, outputs)
        names = [given.name for given in inputs]
        main = bc.Routine("main", bc.BYTECODE, names, self._register_count, self._instructions)
        self.code.routines = [*map(bc.Routine, self._imports), main]

    def _new_register(self) -> bc.Register:
        if self._free:
            return self._free.pop()
        self._register_count += 1
        return bc.Register(self._register_count - 1)

    def _clear(self, register: bc.Register) -> None:
        """Its tensor's memory is then free for the next, while it is still in the cache."""
        self._call(register, "vm.builtin.null_value")
        self._free.append(register)

    def _constant(self, key: Hashable, value: object) -> bc.Constant:
        if key not in self._constants:
            self.code.constants += ["", value] if isinstance(value, Tensor) else [value]
            self._constants[key] = bc.Constant(len(self.code.constants) - 1)
        return self._constants[key]

    def _operand(self, item: Any) -> bc.Operand:
        if isinstance(item, Value) and item.array is not None:
            array = np.asarray(item.array, order="C")
            key = array.dtype.name, array.shape, hashlib.sha256(array.reshape(-1).data).digest()
            return self._constant(key, Tensor(array))
        if isinstance(item, Value):
            return self._registers[item]
        if isinstance(item, Formula):
            return self.formulas.setdefault(item, len(self.formulas))
        if item is None or isinstance(item, bc.Register):
            return item or bc.VOID
        if isinstance(item, int) and item in bc.IMMEDIATES:
            return int(item)
        if isinstance(item, np.dtype):
            item = DataType(item)
        content = Shape(item) if type(item) is tuple else item
        return self._constant((type(item).__name__, repr(item)), content)

    def _call(self, destination: bc.Register, name: str, *arguments: Any) -> bc.Register:
        routine = self._imports.setdefault(name, len(self._imports))
        operands = tuple(map(self._operand, arguments))
        self._instructions.append(bc.Call(destination, routine, operands))
        return destination

    def _check_shape(self, register: bc.Register, given: Input, heap: bc.Register) -> None:
        value = given.value
        symbols = [re.sub(r"\W|^(?=\d)", "_", symbol, flags=re.ASCII) for symbol in given.symbols]
        pairs = zip(value.shape or (), symbols, strict=True)
        extents = [(symbol or None) if extent is None else extent for extent, symbol in pairs]
        declared = types.TensorType(None if value.shape is None else extents, value.dtype.name)
        context = bc.check_context("main", re.sub(r"\W", "_", given.name), str(declared))
        if value.shape == ():
            number = types.PrimType(value.dtype.name)
            self._call(register, "anyrt.cast", register, f"{declared} | {number}", context)
            self._call(register, "scalar", context, register, value.dtype)
            return
        rank = -1 if value.rank is None else value.rank
        self._call(bc.VOID, "vm.builtin.check_tensor_info", register, rank, value.dtype, context)
        if value.shape is None:
            return
        # Kernels check extents against each other. A file's symbols are often too strict for that.
        codes: list[int] = []
        for extent in extents:
            if isinstance(extent, int):
                codes += bc.MATCH_CONSTANT, extent
            else:
                codes += bc.MATCH_STORE if extent else bc.MATCH_ANY, 0
        self._call(bc.VOID, "vm.builtin.match_shape", register, heap, rank, *codes, context)

    def _take_inputs(self, inputs: Sequence[Input]) -> None:
        heap = self._call(self._new_register(), "vm.builtin.alloc_shape_heap", bc.VM, 1)
        for index, given in enumerate(inputs):
            register = bc.Register(index)
            self._check_shape(register, given, heap)
            self._registers[given.value] = self._call(
                register, "input", f"the input {given.name!r}", register
            )

    def _give_outputs(self, values: Sequence[Value], names: Sequence[str]) -> None:
        given: list[bc.Register] = []
        for value, name in zip(values, names, strict=True):
            label = f"the output {name!r}"
            given.append(self._call(self._new_register(), "output", label, value, *given))
            # This is how the function's type comes to show the result.
            rank = -1 if value.rank is None else value.rank
            self._call(bc.VOID, "vm.builtin.check_tensor_info", given[-1], rank, value.dtype, label)
        if len(given) > 1:
            self._call(given[0], "vm.builtin.make_tuple", *given)
        self._instructions.append(bc.Return(given[0]))

    def _block(self, block: Block) -> None:
        """It leaves the outputs in their registers."""
        last_reader = {value: step for step in block.steps for value in step.values_read()}
        own = {value for step in block.steps for value in step.outputs} - {*block.outputs}
        for step in block.steps:
            self._registers.update((value, self._new_register()) for value in step.outputs)
            if step.name == "If":
                self._branch(step)
            elif step.name == "Loop":
                self._loop(step)
            else:
                self._call(self._registers[step.output], step.name, step.label, *step.inputs)
            for value in dict.fromkeys([*step.values_read(), *step.outputs]):
                if value in own and last_reader.get(value, step) is step:
                    self._clear(self._registers[value])

    def _copy(self, targets: Sequence[Value], sources: Sequence[Any]) -> None:
        for target, source in zip(targets, sources, strict=True):
            self._call(self._registers[target], "vm.builtin.copy", source)

    def _jump_unless(self, condition: Value, label: str) -> int:
        """Give the jump's place, for `_land`."""
        truth = self._call(self._new_register(), "truth", label, condition)
        self._free.append(truth)
        self._instructions.append(bc.If(truth, 0))
        return len(self._instructions) - 1

    def _land(self, place: int) -> None:
        """Make the jump at `place` come to the next instruction."""
        jump = self._instructions[place]
        offset = len(self._instructions) - place
        self._instructions[place] = (
            bc.If(jump.condition, offset) if isinstance(jump, bc.If) else bc.Goto(offset)
        )

    def _inner_block(self, block: Block, targets: Sequence[Value]) -> None:
        self._block(block)
        # An output may be one of the targets, so all are read before any is written.
        held = [self._call(self._new_register(), "vm.builtin.copy", v) for v in block.outputs]
        self._copy(targets, held)
        made = [value for step in block.steps for value in step.outputs if value in block.outputs]
        for register in (*held, *(self._registers[value] for value in made)):
            self._clear(register)

    def _branch(self, step: Step) -> None:
        to_second = self._jump_unless(step.inputs[0], step.label)
        self._inner_block(step.blocks[0], step.outputs)
        to_end = len(self._instructions)
        self._instructions.append(bc.Goto(0))
        self._land(to_second)
        self._inner_block(step.blocks[1], step.outputs)
        self._land(to_end)

    def _loop(self, step: Step) -> None:
        (block,) = step.blocks
        for parameter, output in zip(block.parameters, step.outputs, strict=True):
            self._registers[parameter] = self._registers[output]
        self._copy(step.outputs, step.inputs)
        top = len(self._instructions)
        to_end = self._jump_unless(block.parameters[0], step.label)
        self._inner_block(block, step.outputs)
        self._instructions.append(bc.Goto(top - len(self._instructions)))
        self._land(to_end)


def align_tensors(code: bc.Code, start: int, alignment: int) -> None:
    """Pad so that each tensor's data is aligned, if the payload lies at the offset `start`."""
    offset = start + len(code.encode_head())
    for index, value in enumerate(code.constants):
        size = len(bc.encode_constant(value))
        if isinstance(value, Tensor):
            padding = -(offset + size - value._byte_count) % alignment
            code.constants[index - 1] = " " * padding
            offset += padding
        offset += size
