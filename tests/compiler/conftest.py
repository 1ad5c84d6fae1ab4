import itertools
import platform

import numpy as np
import pytest
from support import slow
from support.onnx_graphs import Compiled

from pyruntime.compiler import _pipeline


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def normal(random):
    return lambda *shape: random.standard_normal(shape, "float32")


@pytest.fixture
def compiled(tmp_path):
    """Compiles a Graph for the given outputs."""
    paths = (tmp_path / f"model{index}.onnx" for index in itertools.count())
    return lambda g, *outputs, **options: Compiled(g.save(next(paths), *outputs), **options)


@pytest.fixture(params=["native", slow("oldest"), slow("widest")])
def each_width(request, monkeypatch):
    """The tiles of AVX-512 are tried in whatever instructions this processor has."""
    oldest = request.param == "oldest" and platform.machine() == "x86_64"
    target = _pipeline.target_for("x86-64" if oldest else "native")
    if request.param == "widest":
        target = target._replace(lanes=16, panel=64)
    monkeypatch.setattr(_pipeline, "target_for", lambda cpu: target)
