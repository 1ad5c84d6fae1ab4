"""The call path, written in C in callpath/."""

from collections.abc import Callable, Container, Iterator
from typing import Any

import numpy.typing as npt
from typing_extensions import Self

import pyruntime

class Handle:
    """Owns a value. `Handle(other)` shares the value of another."""

    _type: int
    _bits: int
    _address: int  # of the AnyrtAny
    def __new__(cls, other: Handle, /) -> Self: ...

class Function(Handle):
    _callable: Any  # the Python callable behind it, or None
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def _call_in_order(self, *args: Any) -> Any:
        """Call it with keyword-only arguments by position too."""

class Module(Handle):
    """A lookup that fails goes on to `_find`."""

    def __getattr__(self, name: str) -> Any: ...

class Array(Handle):
    def __len__(self) -> int: ...
    def __getitem__(self, key: Any) -> Any: ...
    def __iter__(self) -> Iterator[Any]: ...

class Tensor(Handle):
    _immutable: bool  # nobody may ever write to it
    _borrowed: bool  # from an array that may in turn be a view of a Tensor
    def numpy(self) -> npt.NDArray[Any]: ...
    def _capsule(self, versioned: bool, copied: bool, /) -> object: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

def configure(*hooks: object) -> None:
    """Hand over the classes and hooks of callpath.h's `Hooks`, in order."""

def take(address: int, /) -> Any:
    """Move the owned AnyrtAny at `address` into Python."""

def read(address: int, /) -> Any:
    """Convert the borrowed AnyrtAny at `address`."""

def hold(value: object, parsed_type: Handle = ..., /) -> Handle:
    """Convert any object as an argument would be, for a parameter of that `AnyrtType`."""

def raw(type_index: int, bits: int, /) -> Handle:
    """Make a value from its two words. It takes an object's reference."""

def object_address(handle: object, type_indices: Container[int], /) -> int | None:
    """The address of the object in `handle`; None unless it really holds one of these types."""

def opaque(value: object, /) -> Handle:
    """Wrap an object for a trip through C. An exception becomes an error value."""

def callback(function: Callable[..., Any], /) -> Handle: ...
def keep(value: object, /) -> int:
    """Give the address of a new reference, for `lib.release_python` to drop."""

def defer_counting(value: object, /) -> None:
    """Let free threads use `value` without slowing each other. Only the collector then frees it."""

def from_capsule(capsule: object, immutable: bool = False, /) -> pyruntime.Tensor | None:
    """Consume a DLPack capsule. None if it is a capsule of another kind."""

def watched(original: object, tensor: object, /) -> pyruntime.Tensor:
    """Alias `tensor`, so that the torch tensor `original` is told of writes to it."""

def retyped(array: npt.NDArray[Any], dtype_bits: int, /) -> pyruntime.Tensor: ...
def check(function: Callable[..., int], /, *args: object) -> None:
    """Call a C function, and raise its error if it fails.

    No bytecode runs between the two, so no signal handler can take or replace the error.
    """

def builtin(function: Function, module: str, name: bytes, doc: bytes, /) -> Callable[..., Any]:
    """Make an exact builtin that calls `function`."""

def method(
    module: Module,
    export_index: int,
    is_operator: bool,
    binds_natively: bool,
    names: dict[str, Any],
    /,
) -> Any:
    """Make the descriptor for a member, with `names` as its attributes."""

def make_instance_base(base: type, /) -> Any: ...
def make_class(type_index: int, /) -> Any: ...
def publish_class(type_index: int, cls: type, /) -> type: ...
def published_class(type_index: int, /) -> type | None: ...
def add_plainly(cls: type, attributes: dict[str, Any], /) -> None: ...
def fill_blank(instance: object, type_index: int, /) -> None: ...
def pause_visitors() -> None:
    """Before a fork: wait until no native thread is halfway into Python, and keep others out."""

def resume_visitors() -> None: ...
def resume_in_child() -> None: ...
def live_blocks() -> int:
    """Count the objects and frames that the runtime has allocated and not freed."""

def close() -> None:
    """Refuse further callbacks from other threads, since Python is exiting."""

def get_function(name: str, /) -> pyruntime.Function: ...
