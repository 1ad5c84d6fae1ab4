"""Where the builder records statements, and the expressions that stand for their results."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NoReturn

from pyruntime import types
from pyruntime._values import converted
from pyruntime.program import _infer as infer
from pyruntime.program import _ir as ir
from pyruntime.types._fields import as_int

# The functions that one build has reached. One that is still being traced has None.
Traced = dict[object, ir.Definition | None]

_current: ContextVar[Scope] = ContextVar("scope")
_NOT_THE_USERS = ("pyruntime.", "numpy.", "contextlib")


def _users_line() -> tuple[str, int]:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(_NOT_THE_USERS):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("?", 0)


@contextmanager
def located(place: tuple[str, int] | None = None) -> Iterator[None]:
    """Start the message of a refusal with `place`, or else with the user's current line."""
    try:
        yield
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        if not vars(error).get("_located"):  # as it is if it arose in a callee
            file, line = place or _users_line()
            error.args, vars(error)["_located"] = (f"{file}:{line}: {error}",), True
        raise


@dataclass(eq=False)
class Scope:
    """A function's body, or an arm of a branch, while its Python code runs."""

    function: str
    traced: Traced
    symbols: set[str]
    outer: Scope | None = None
    statements: list[ir.Statement] = field(default_factory=list)

    @staticmethod
    def current() -> Scope:
        scope = _current.get(None)
        if scope is None:
            raise RuntimeError(
                "a program's operations and functions can be called only inside a @function; "
                "to run one, build it and give the executable to a VirtualMachine"
            )
        return scope

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def arm(self) -> Scope:
        return Scope(self.function, self.traced, set(self.symbols), self)

    def read(self, expr: Expr) -> ir.Atom:
        scope: Scope | None = self
        while scope and scope is not expr._scope:
            scope = scope.outer
        if not scope:
            raise ValueError(
                f"{expr!r} belongs to another function or to an arm of a branch; "
                "pass it as an argument, or return it from there"
            )
        return expr._atom

    def where(self, what: str) -> str:
        """How errors at run time name the current statement. A saved program holds no paths."""
        return f"{self.function}: the {what} at line {_users_line()[1]}"

    def operate(self, name: str, args: Iterable[ir.Atom]) -> ir.Var:
        operands = tuple(args)
        target = ir.Var(infer.OPERATIONS[name](*operands))
        self.statements.append(ir.Operation(target, name, operands, self.where(name)))
        return target

    def cast(self, value: ir.Atom, ty: types.Type, what: str, where: str) -> ir.Var:
        binds, target = infer.cast(what, value, ty, self.symbols), ir.Var(ty)
        self.statements.append(ir.Cast(target, value, binds, where))
        self.symbols |= binds
        return target


class Expr:
    """A value that a program will have when it runs. A tuple or a shape can be indexed."""

    def __init__(self, atom: ir.Atom, scope: Scope) -> None:
        self._atom, self._scope = atom, scope

    @property
    def ty(self) -> types.Type:
        """What is known of the value."""
        return self._atom.ty

    def __getitem__(self, index: int) -> Expr:
        scope = Scope.current()
        with located():
            number = as_int(index)
            if number is None:
                raise TypeError(f"expected an int as an index, got {index!r}")
            count = len(infer.items_of(self.ty) or ())
            position = ir.const(converted(number + count if -count <= number < 0 else number))
            return Expr(scope.operate("item", [scope.read(self), position]), scope)

    def __iter__(self) -> Iterator[Expr]:
        items = infer.items_of(self.ty)
        with located():
            if items is None:
                raise TypeError(
                    f"expected a tuple or shape of known length to unpack, got {self.ty}; "
                    "cast it first"
                )
        return (self[index] for index in range(len(items)))

    def _refuse(self, remedy: str) -> NoReturn:
        with located():
            raise TypeError(f"{self!r} has no value until the program runs; {remedy}")

    # Left to Python, each of these would succeed at build time, and mean something else.
    def __bool__(self) -> NoReturn:
        self._refuse("use branch()")

    def __eq__(self, other: object) -> NoReturn:
        self._refuse("use call() to compare it")

    def __array__(self, *args: object, **options: object) -> NoReturn:
        self._refuse("use call() to give it to a function")

    __dlpack__ = __array__  # which the runtime tries when a `Function` is called directly

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<expression of type {self.ty}>"
