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


@pytest.fixture(params=["native", slow("oldest"), slow("other")])
def each_width(request, monkeypatch):
    """The other is AVX2 where this processor has AVX-512, or else the tiles of AVX-512 in the
    instructions that it has.
    """
    oldest = request.param == "oldest" and platform.machine() == "x86_64"
    target = _pipeline.target_for("x86-64" if oldest else "native")
    if request.param == "other" and "avx512f" in target.features:
        target = _pipeline.target_for("haswell")
    elif request.param == "other":
        target = target._replace(lanes=16, panel=64)
    monkeypatch.setattr(_pipeline, "target_for", lambda cpu: target)
