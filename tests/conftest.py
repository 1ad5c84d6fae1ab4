import gc
import os

import pytest
from hypothesis import HealthCheck, settings
from support import ROOT, live_blocks, plugin

import pyruntime as rt

os.environ["ANYRT_CACHE_DIR"] = str(ROOT / "build" / "plugins")
os.environ.pop("ANYRT_PLUGIN_PATH", None)
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or its threads spin in each process that imports NumPy

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


# These folders take about half of the time. Tests share a registry, so a fixed division between the
# processes of `make test` lets a failure repeat.
FIRST_HALF = (
    *("adapters", "applications", "building", "calls", "cli", "compiler"),
    *("faults", "loading", "modules"),
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items if config.pluginmanager.hasplugin("xdist") else ():
        half = "first" if item.path.parent.name in FIRST_HALF else "second"
        item.add_marker(pytest.mark.xdist_group(half))


@pytest.fixture(scope="module", autouse=True)
def _freeze_what_earlier_files_left():
    """Or each count of leaks would walk all of torch and TVM."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def demo():
    """tests/plugins/demo.c, loaded."""
    return rt.load(plugin("demo"))


@pytest.fixture
def no_leaks(demo):
    """Fails a test that leaves native objects behind."""
    from pyruntime.types._tree import compiled

    def count():
        compiled.cache_clear()
        vars(demo).clear()  # the functions that it has handed out
        gc.collect()
        return live_blocks()

    before = count()
    yield
    assert count() == before


@pytest.fixture
def register():
    """Like `rt.register`, for one test."""
    names = []

    def register(name, function, **options):
        rt.register(name, function, **options)
        names.append(name)
        return rt.get_function(name)

    yield register
    for name in set(names) & set(rt.list_functions()):
        rt.unregister(name)
