"""An annotation that the runtime understands never becomes Any in silence."""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING, Annotated
from unittest import mock

import numpy as np
import pytest
from support import run_python

from pyruntime.types import parse

if TYPE_CHECKING:
    from pathlib import Path

    import numpy.typing as npt
    from absent import Missing

pytestmark = pytest.mark.filterwarnings("error")
POINTS = parse("Tensor[(n, 3)]")


def kind(x: np.ndarray, typed: npt.NDArray[np.int16] = None, path: Path = "") -> str:
    return type(x).__name__


def damage(monkeypatch, name, how):
    if how == "removed":
        monkeypatch.delitem(sys.modules, name)
    else:
        monkeypatch.setitem(sys.modules, name, mock.MagicMock() if how == "mocked" else None)


damages = pytest.mark.parametrize("how", ["removed", "None", "mocked"])


def test_names_that_are_imported_only_for_type_checkers_count(register):
    text = '(x: Tensor[device=cpu], typed: Tensor[int16, device=cpu] | None = None, path: str = "")'
    assert str(register("postponed.f", kind).type) == f"{text} -> str"


@damages
@pytest.mark.parametrize("name", ["numpy", "torch", "pyruntime", __name__])
def test_sys_modules_does_not_matter(register, monkeypatch, name, how):
    torch = pytest.importorskip("torch")
    typed = np.ndarray[tuple, np.dtype[np.int16]]

    def kinds(x: np.ndarray, y: torch.Tensor, z: typed, w: Annotated[object, POINTS] = None):
        return [type(x) is np.ndarray, type(y) is torch.Tensor, y * 2]

    expected, x = register("postponed.before", kinds).type, np.ones(1, "int16")
    assert str(expected).startswith("(x: Tensor[device=cpu], y: Tensor, z: Tensor[int16, device")
    register("postponed.warm", kinds)(x, x, x)
    with monkeypatch.context() as patch:
        damage(patch, name, how)
        fetched = register("postponed.after", kinds)
        assert fetched.type == expected
        assert fetched(x, x, z=x)[:2] == (True, True)


def test_local_names_count_while_their_function_runs_and_after(register):
    def make():
        import numpy as local

        def first(x: local.ndarray): ...

        return first

    alias = list[int]

    def second(x: alias, *, by: alias = ()):
        return repr(by)

    assert register("postponed.first", make()).type.params == (parse("Tensor[device=cpu]"),)
    fetched = register("postponed.second", second)
    assert fetched.type.params == (parse("list[int]"),)
    alias = None  # a later call does not evaluate the annotation again
    assert fetched([], by=(1, 2)) == "[1, 2]"


def test_a_name_with_no_value_warns_and_spoils_nothing_else(register):
    def function(a: Missing.Thing[int], b: dict[str, Missing], c: int, d: np.nothing) -> float: ...

    with pytest.warns(RuntimeWarning) as caught:
        fetched = register("postponed.f", function)
    assert str(fetched.type) == "(a: Any, b: dict[str, Any], c: int, d: Any) -> float"
    assert [str(warning.message).split(": ")[1] for warning in caught] == [
        f"parameter '{name}'" for name in "abd"
    ]
    assert "'Missing' is not defined" in str(caught[0].message)


@damages
def test_an_object_whose_module_is_gone_keeps_its_annotations(register, monkeypatch, how):
    class Callable:
        def __call__(self, x: np.ndarray): ...

    damage(monkeypatch, __name__, how)
    assert register("postponed.f", Callable()).type.params == (parse("Tensor[device=cpu]"),)


def test_a_class_of_a_module_that_was_imported_afresh_counts(register, monkeypatch):
    for module in [name for name in sys.modules if name.partition(".")[0] == "pathlib"]:
        monkeypatch.delitem(sys.modules, module)
    afresh = importlib.import_module("pathlib")

    def name(path: afresh.Path):
        return [path.name, isinstance(path, afresh.Path)]

    assert register("postponed.f", name)("a/b") == ["b", True]


def test_a_type_counts_after_its_package_was_imported_afresh():
    run_python("""
        from typing import Annotated
        from unittest import mock
        with mock.patch.dict(sys.modules):
            from pyruntime.types import parse
            points = parse("Tensor[(n, 3)]")
        import pyruntime.types
        def function(x: points, y: Annotated[np.ndarray, points], z: "list[np.ndarray]"): ...
        rt.register("my.f", function)
        text = "(x: Tensor[(n, 3)], y: Tensor[(n, 3)], z: list[Tensor[device=cpu]]) -> Any"
        assert str(rt.get_function("my.f").type) == text
        assert not rt.try_cast(np.ones((2, 2)), points)
    """)
