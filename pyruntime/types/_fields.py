"""Reading a constructor's arguments. Each error starts with the field's name."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from typing import Any


@contextmanager
def naming(field: str) -> Iterator[None]:
    """Blame `field` for a refusal."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{field}: {error}") from None


def as_int(value: Any) -> int | None:
    """Python's and NumPy's integers count, and bools do not."""
    try:
        return None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        return None


def as_flag(value: object, field: str) -> bool:
    if value not in (False, True):
        raise TypeError(f"{field}: expected a bool, got {value!r}")
    return bool(value)


def as_sequence(value: object, field: str) -> tuple[Any, ...]:
    if isinstance(value, str | bytes | Set | Mapping) or not isinstance(value, Iterable):
        raise TypeError(f"{field}: expected a sequence, got {value!r}")
    return tuple(value)
