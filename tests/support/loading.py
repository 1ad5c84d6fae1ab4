"""Putting plugins in place, and expecting the loader to refuse them."""

import shutil
from pathlib import Path

import pytest

import pyruntime as rt


def place(path, text, *flags):
    """Build `text` and write it over `path`, in place."""
    path.parent.mkdir(exist_ok=True)
    return Path(shutil.copyfile(rt.build(text, flags=flags), path))


def refused(path, cause):
    before = rt.list_functions()
    with pytest.raises(rt.LoadError, match=cause) as caught:
        rt.load(path)
    assert f"cannot load '{path}'" in str(caught.value)
    assert rt.list_functions() == before
