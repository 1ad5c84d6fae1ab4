import pytest

import pyruntime as rt


@pytest.fixture
def load():
    """Like `rt.load`, for one test."""
    loaded = []

    def load(path):
        loaded.append(rt.load(path))
        return loaded[-1]

    yield load
    for module in loaded:
        rt.unload(module)
