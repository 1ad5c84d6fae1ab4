"""Typed programs that join plugins and models, and run from C with no Python.

`function` marks a Python function as a program's, the operations describe what it does, and
`build` makes an `Executable` of it. See docs/programs.md.
"""

from pyruntime.program._build import build
from pyruntime.program._builder import (
    ProgramFunction,
    branch,
    call,
    call_kernel,
    cast,
    constant,
    function,
    reshape,
    shape,
    shape_of,
    shape_to_tensor,
    tensor_to_shape,
)
from pyruntime.program._scope import Expr

__all__ = [
    "Expr",
    "ProgramFunction",
    "branch",
    "build",
    "call",
    "call_kernel",
    "cast",
    "constant",
    "function",
    "reshape",
    "shape",
    "shape_of",
    "shape_to_tensor",
    "tensor_to_shape",
]

Expr.__module__ = ProgramFunction.__module__ = __name__
