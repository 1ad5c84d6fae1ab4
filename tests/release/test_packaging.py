"""Installing as users do, each time into a clean environment outside the checkout."""

import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from support import ROOT, SANITIZED, run
from support.docs import run_examples
from support.installing import environment, git_url, install

pytestmark = pytest.mark.skipif(SANITIZED, reason="it builds and runs other copies of the package")


def wheel_from_sdist(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.mark.slow
@pytest.mark.parametrize("source", [wheel_from_sdist, git_url])
def test_the_readme_works_and_a_plugin_ships_as_its_own_wheel(source, tmp_path):
    python = environment(tmp_path)
    install(python, source(tmp_path), "scikit-build-core", "cmake", "ninja")
    run_examples(ROOT / "README.md", tmp_path, python)
    assert (
        "demo.scale(x: float"
        in run(python.with_name("anyrt"), "inspect", "libdemo.so", cwd=tmp_path).stdout
    )

    install(python, "--no-build-isolation", "--no-deps", ROOT / "examples" / "wheel")
    greet = "import pyruntime as rt; print(rt.load('greeter').greet('wheel'))"
    assert run(python, "-c", greet, cwd=tmp_path).stdout == "Hello, wheel!\n"
    assert run(python, "-c", greet, cwd=ROOT).stdout == "Hello, wheel!\n"  # beside the sources too
    imported = "import greeter; print(greeter.greet(name='import'), greeter.__file__)"
    greeting, init = run(python, "-c", imported, cwd=tmp_path).stdout.rsplit(maxsplit=1)
    assert greeting == "Hello, import!"
    assert "def greet(" in Path(f"{init}i").read_text()
    [record] = Path(init).parents[1].glob("greeter-*/WHEEL")
    assert "Tag: py3-none-linux" in record.read_text()


def test_the_crates_have_the_version_of_the_package():
    """Cargo cannot read it from pyproject.toml, as CMake does."""
    for manifest in "Cargo.toml", "macros/Cargo.toml":
        text = (ROOT / "rust" / manifest).read_text()
        assert re.search(r'^version = "(.*)"', text, re.MULTILINE)[1] == version("anyrt")


def configure(folder, *options):
    """What CMake prints as it refuses, on one line."""
    command = "cmake", "-S", ROOT, "-B", folder / "build", "-G", "Ninja"
    options += ("-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY",)  # there is nothing to link with
    return " ".join(run(*command, *options, status=1).stderr.split())


@pytest.mark.parametrize(("system", "processor"), [("FreeBSD", "amd64"), ("Linux", "riscv64")])
def test_another_system_is_refused_by_name(system, processor, tmp_path):
    target = f"-DCMAKE_SYSTEM_NAME={system}", f"-DCMAKE_SYSTEM_PROCESSOR={processor}"
    expected = f"supports 64-bit Linux on x86-64 and AArch64, not 64-bit {system} on {processor}"
    assert expected in configure(tmp_path, *target)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="-m32 is a flag of x86's compilers")
def test_a_32_bit_build_is_refused(tmp_path):
    assert "not 32-bit Linux on x86_64" in configure(tmp_path, "-DCMAKE_C_FLAGS=-m32")


@pytest.mark.parametrize(
    "features", ["", "#define __GLIBC__ 2\n#define __GLIBC_MINOR__ 27\n"], ids=["musl", "2.27"]
)
def test_another_c_library_is_refused(features, tmp_path):
    (tmp_path / "features.h").write_text(features)
    assert "needs glibc 2.28 or later" in configure(tmp_path, f"-DCMAKE_C_FLAGS=-I{tmp_path}")
