"""A worker in a process that is set up in an unusual way."""

import sys

import numpy as np
import pytest
from support import plugin, run, run_python
from support.applications import python_plugin

import pyruntime as rt

LEAKING = """
import os, resource
import numpy as np
kept = []

@rt.register("leaking.first")
def first(x: np.ndarray) -> float:
    kept.append(x)
    return float(x[0])

@rt.register("leaking.use_all_descriptors")
def use_all_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
"""


def test_a_worker_with_no_descriptor_left_never_reads_an_earlier_tensor(folder, capfd):
    leaking = rt.load(python_plugin(folder / "leaking.py", code=LEAKING), isolated=True)
    assert leaking.first(np.full(8, 1.0)) == 1
    leaking.use_all_descriptors()
    with pytest.raises(rt.PluginCrashedError):
        leaking.first(np.full(8, 2.0))
    assert "too many files are open" in capfd.readouterr().err


def test_a_plugin_may_print_though_the_host_has_closed_its_streams(folder):
    path = python_plugin(folder / "noisy.py", code="print('hello')")
    host = """
        import os
        os.close(0)
        os.close(1)
        assert rt.load(sys.argv[1], isolated=True).one() == 1
    """
    run_python(host, path)


def test_a_worker_has_its_hosts_options(folder):
    code = "import sys\nrt.register('flags.optimize', lambda: sys.flags.optimize)"
    path = python_plugin(folder / "flags.py", code=code)
    host = f"import pyruntime as rt; print(rt.load({str(path)!r}, isolated=True).optimize())"
    assert run(sys.executable, "-O", "-c", host).stdout == "1\n"


def test_a_crash_is_not_called_a_clean_exit_when_the_status_is_lost():
    host = """
        import signal
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        rt.load(sys.argv[1], isolated=True).give_up()
    """
    assert "the host ignores SIGCHLD" in run_python(host, plugin("risky"), status=1).stderr
