"""The passes, in order."""

from __future__ import annotations

import dataclasses
import hashlib
from collections import Counter

from pyruntime._module import Executable, load_bytes
from pyruntime._values import Device
from pyruntime.program import _fold
from pyruntime.program import _ir as ir
from pyruntime.program._builder import ProgramFunction
from pyruntime.program._emit import emit
from pyruntime.program._legalize import legalize
from pyruntime.program._lower import lower
from pyruntime.program._scope import Traced


def trace(*functions: ProgramFunction) -> list[ir.Definition]:
    """The typed statements of these functions, and of all that they reach."""
    if not functions:
        raise TypeError("build expects at least one function")
    traced: Traced = {}
    for function in functions:
        if not isinstance(function, ProgramFunction):
            raise TypeError(f"build expects functions marked with @function, got {function!r}")
        function._trace(traced)
    definitions = [definition for definition in traced.values() if definition]
    for name, count in Counter(definition.name for definition in definitions).items():
        if count > 1:
            raise ValueError(f"build expects distinct names, got {count} functions called {name!r}")
    return definitions


def build(*functions: ProgramFunction, device: object = "cpu", fold: bool = True) -> Executable:
    """Compile these functions, and those they call, for a VM on a device of this kind.

    The device need not be present. With `fold`, pure calls on constants run now.
    """
    kind = Device(device).partition(":")[0]
    definitions = trace(*functions)
    bodies = [legalize(definition.body, kind) for definition in definitions]
    if fold:
        make_tensors = not _fold.writes_in_place(bodies)
        bodies = [
            _fold.fold(body, on_cpu=kind == "cpu", make_tensors=make_tensors) for body in bodies
        ]
    lowered = [
        lower(dataclasses.replace(definition, body=body))
        for definition, body in zip(definitions, bodies, strict=True)
    ]
    payload = emit(lowered).to_bytes()
    # Under a label of its own, so that it is not taken for a new version of another build.
    digest = hashlib.sha256(payload).hexdigest()[:16]
    executable: Executable = load_bytes(f"<built {digest}>/{lowered[0].name}.vmexec", payload)
    return executable
