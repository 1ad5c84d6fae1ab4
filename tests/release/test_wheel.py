"""The wheel in dist/, installed for a Python that runs on glibc 2.28. See `make test-wheel`."""

import os
import re
import sys
import sysconfig
from importlib.metadata import distribution
from pathlib import Path

import models
import pytest
from support import ROOT, TESTS, run
from support.deploy import ANSWER, EXAMPLE
from support.docs import run_examples
from support.installing import THROUGH_LIBFFI, built_wheel

pytestmark = pytest.mark.large
TOOLS = ROOT / "build" / "manylinux"
GLIBC = TOOLS / "x86_64-conda-linux-gnu" / "sysroot" / "lib64"
LINKER = GLIBC / "ld-linux-x86-64.so.2"


@pytest.fixture(scope="module")
def wheel():
    return built_wheel()


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    venv = tmp_path_factory.mktemp("venv")
    python = venv / "bin" / "python"
    run(TOOLS / "bin" / "python", "-m", "venv", "--copies", venv)
    run("patchelf", "--set-interpreter", LINKER, python)
    run("patchelf", "--force-rpath", "--set-rpath", f"{GLIBC}:{TOOLS}/lib", python)
    found = run(python, "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))").stdout
    assert found == "glibc 2.28\n"
    run(python, "-m", "pip", "install", "--quiet", f"{wheel}[cuda]")
    return python


@pytest.fixture(autouse=True)
def _as_on_that_system(python, monkeypatch, tmp_path):
    """Its compilers come first, and the sources are out of sight."""
    monkeypatch.setenv("PATH", f"{python.parent}:{TOOLS}/bin:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)


def site_packages(python):
    return Path(sysconfig.get_path("platlib", vars={"platbase": python.parents[1]}))


def test_auditwheel_accepts_it(wheel):
    shown = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).stdout.split())
    assert int(re.search(r'following platform tag: "manylinux_2_(\d+)_x86_64"', shown)[1]) <= 28


def test_its_libraries_keep_their_names_and_search_only_beside_themselves(python):
    site = site_packages(python)
    libraries = [*site.glob("pyruntime/**/*.so"), *site.glob("anyrt.libs/*")]
    expected = ["_adapters", "_cffi", "cfunction", "cuda", "libanyrt", "llm"]
    assert sorted(path.name.split(".")[0] for path in libraries) == expected
    for library in libraries:
        folders = run("patchelf", "--print-rpath", library).stdout.replace(":", " ").split()
        assert [folder for folder in folders if not folder.startswith("$ORIGIN/")] == []


def test_the_readme_works(python, tmp_path):
    run_examples(ROOT / "README.md", tmp_path, python)


def test_its_copy_of_libffi_works_in_both_directions(python):
    assert run(python, "-Werror", "-c", THROUGH_LIBFFI).stdout == "24.0 [3. 6.]\n"


def test_its_flags_build_a_c_host():
    flags = run("anyrt", "config", "--cflags", "--libs").stdout.split()
    run("cc", EXAMPLE / "main.c", "-o", "host", *flags)
    model = models.exported(EXAMPLE / "export.py") / "distinct.so"
    assert run(LINKER, "--library-path", GLIBC, "./host", model).stdout == ANSWER


def test_what_depends_on_glibc_passes_its_tests(python):
    """Among them, the CUDA plugin must find NVRTC by its run path."""
    borrowed = distribution("apache-tvm").locate_file("")
    (site_packages(python) / "borrowed.pth").write_text(str(borrowed))
    names = ["release/test_abi", "devices/test_cuda", "vm/test_vm_parallel"]
    names += ["loading/test_loading", "loading/test_reloading", "loading/test_built_plugins"]
    files = [TESTS / f"{name}.py" for name in names]
    print(run(python, "-m", "pytest", "-q", *files, env={"CI": "true"}, timeout=1200).stdout)
