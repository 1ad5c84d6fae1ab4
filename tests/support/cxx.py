"""Building the C++ test plugins."""

from functools import cache

import pyruntime as rt
from support import TESTS

WARNINGS = ["-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror"]


@cache
def cxx_plugin(name):
    """Build tests/plugins/NAME.cc. It is optimized, since some warnings need that."""
    return rt.build(TESTS / "plugins" / f"{name}.cc", flags=[*WARNINGS, "-g0"])
