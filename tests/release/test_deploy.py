"""C hosts, built against what `cmake --install` gives."""

import models
import pytest
from support import ROOT, TESTS, require, run
from support.deploy import ANSWER, EXAMPLE
from support.vm_programs import MODES, library

import pyruntime as rt

# A sanitizer's runtime may be preloaded for the sake of Python.
PLAIN = {"LD_PRELOAD": ""}


def cmake_build(source, build, *options):
    run(require("cmake"), "-S", source, "-B", build, "-G", "Ninja", *options, env=PLAIN)
    run("cmake", "--build", build, env=PLAIN)
    return build


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved since it was made."""
    folder = tmp_path_factory.mktemp("deploy")
    build = cmake_build(ROOT, ROOT / "build" / "deploy", "-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON")
    run("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def model():
    return models.exported(EXAMPLE / "export.py") / "distinct.so"


@pytest.fixture(scope="module")
def hosts(prefix, tmp_path_factory):
    return cmake_build(EXAMPLE, tmp_path_factory.mktemp("hosts"), f"-DCMAKE_PREFIX_PATH={prefix}")


def needed(program):
    lines = run("ldd", program, env=PLAIN).stdout.splitlines()
    return {line.split()[0].split(".so")[0] for line in lines}


def test_the_installed_library_is_under_400_kb(prefix):
    (library,) = prefix.glob("lib*/libanyrt.so")
    assert library.stat().st_size < 400_000


def test_the_installed_library_needs_only_the_c_library(prefix):
    (library,) = prefix.glob("lib*/libanyrt.so")
    names = {name for name in needed(library) if name.startswith("lib")}
    assert {"libc"} <= names <= {"libc", "libm", "libdl", "libpthread"}  # all are parts of glibc


def test_the_example_has_at_most_30_lines():
    assert len((EXAMPLE / "main.c").read_text().splitlines()) <= 30


def test_the_examples_model_needs_what_tvm_has_only_in_python(model):
    assert {"relax.run.unique", "relax.run.shape_to_tensor"} <= set(rt.load(model)._code.imports)


@pytest.mark.parametrize("program", ["distinct", "distinct_static"])
def test_the_cmake_package_builds_a_host_that_needs_no_python_or_cxx(hosts, model, program):
    assert run(hosts / program, model, env=PLAIN | {"PATH": ""}).stdout == ANSWER
    libraries = needed(hosts / program)
    assert not [name for name in libraries if name.startswith(("libpython", "libstdc++", "libtvm"))]
    assert ("libanyrt" in libraries) == (program == "distinct")


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config_gives_the_flags_of_a_host(prefix, model, tmp_path, static):
    query = [require("pkg-config"), "--cflags", "--libs", *["--static"] * static, "anyrt"]
    flags = run(*query, env={"PKG_CONFIG_PATH": prefix / "lib" / "pkgconfig"}).stdout.split()
    if static:
        flags[flags.index("-lanyrt")] = "-l:libanyrt.a"
    host = tmp_path / "host"
    run("cc", "-std=c11", "-Wall", "-Wextra", "-Werror", EXAMPLE / "main.c", "-o", host, *flags)
    search = {} if static else {"LD_LIBRARY_PATH": prefix / "lib"}
    assert run(host, model, env=PLAIN | search).stdout == ANSWER


def test_a_host_prints_the_link_report(hosts):
    report = run(hosts / "distinct_static", library("callbacks"), status=1, env=PLAIN).stderr
    assert "LinkError" in report and "differential.fill, called by into_output" in report


@pytest.mark.parametrize("mode", MODES)
def test_a_ported_host_runs_and_a_signal_handler_cancels(prefix, tmp_path, mode):
    host, flags = tmp_path / "ported", [f"-I{prefix}/include", prefix / "lib" / "libanyrt.a", "-lm"]
    run("cc", "-Wall", "-Werror", TESTS / "c" / "ported.c", "-o", host, *flags, "-ldl", "-pthread")
    assert run(host, library("control", mode), env=PLAIN).stdout == "55\nCancelledError\n89\n"


@pytest.fixture(scope="module")
def threads_host():
    build = cmake_build(ROOT, ROOT / "build" / "deploy-thread", "-DANYRT_SANITIZE=thread")
    flags = [f"-I{ROOT}/ffi/include", build / "libanyrt.a", "-lm", "-ldl", "-pthread"]
    source, host = TESTS / "c" / "threads.c", build / "threads"
    run("cc", "-g", "-O1", "-fsanitize=thread", "-Wall", "-Werror", source, "-o", host, *flags)
    return host


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_four_threads_share_a_vm_under_thread_sanitizer(threads_host, mode):
    # Older runtimes of the sanitizer fail at start-up when addresses are very random.
    command = [require("setarch"), "-R", threads_host]
    libraries = library("distinct", mode), library("kernels", mode)
    done = run(*command, *libraries, env=PLAIN | {"ANYRT_NUM_THREADS": 3})
    assert (done.stdout, done.stderr) == ("80000\n", "")


def test_a_ported_vm_must_be_initialised_with_triples():
    ported = rt.load(library("scalars"))["vm_load_executable"]()
    with pytest.raises(RuntimeError, match="call vm_initialization before fetching 'same'"):
        ported["same"]
    with pytest.raises(TypeError, match="triples"):
        ported["vm_initialization"](1, 0)
    with pytest.raises(ValueError, match="argument 1 is out of range"):
        ported["vm_initialization"](2**32 + 1, 0, 2)
    ported["vm_initialization"](1, 0, 2, 1, 0, 2)
    assert ported["same"](5) == 5
