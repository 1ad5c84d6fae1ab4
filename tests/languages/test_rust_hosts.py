"""A Rust plugin among the rest: the registry, other hosts, reloads, the command and the docs."""

import re
import sys
from pathlib import Path

import pytest
from support import ROOT, SANITIZED, TESTS, compile_host, run, run_python
from support.interop import CASES, HERE
from support.rust import TOOLCHAINS, build_rust, cargo, folder_of, locked

import pyruntime as rt


@pytest.fixture(scope="module", params=TOOLCHAINS)
def toolchain(request):
    return request.param


@pytest.fixture(scope="module")
def relay(toolchain):
    return build_rust(TESTS / "plugins" / "relay.rs", "relay_rust", toolchain=toolchain)


def test_a_c_host_passes_the_interop_cases(relay, tmp_path):
    host = compile_host(HERE / "host.c", tmp_path / "host")
    outcomes = run(host, relay, "relay_rust", input="\n".join(CASES) + "\n").stdout.splitlines()
    assert dict(zip(CASES, outcomes, strict=True)) == CASES


def test_it_calls_each_language_by_name(relay, no_leaks, register):
    module = rt.load(relay)
    register("test.upper", str.upper)
    try:
        assert module.call("relay_rust.twice", 4) == 8
        assert module.call("demo.echo", 1.5) == 1.5
        assert module.call("test.upper", "a") == "A"
        with pytest.raises(rt.NotInRegistryError, match=r"relay_rust\.twice"):
            module.call("relay_rust.twise", 1)
        with pytest.raises(ValueError, match="no NUL"):
            module.call("relay_rust.twice\0", 1)
    finally:
        rt.unload(module)


def test_the_command_inspects_and_packages_it(relay, tmp_path):
    command = [sys.executable, "-m", "pyruntime"]
    assert "twice(x: int) -> int" in run(*command, "inspect", relay).stdout
    run(*command, "build", relay, "--package", tmp_path)
    assert "def twice(x: int) -> int" in (tmp_path / "relay_rust" / "__init__.pyi").read_text()
    run_python("import relay_rust; assert relay_rust.twice(x=4) == 8", cwd=tmp_path)


def test_python_exits_while_a_thread_is_in_a_callback(relay):
    source = """
        import threading, time
        relay, inside = rt.load(sys.argv[1]), threading.Event()
        def spin(_):
            inside.set()
            while True:
                time.sleep(0.001)
        threading.Thread(target=relay.apply, args=(spin, None), daemon=True).start()
        inside.wait()
    """
    assert run_python(source, relay).stderr == ""


VERSIONED = """
use std::cell::RefCell;

thread_local!(static CALLS: RefCell<Vec<i64>> = RefCell::default());

#[anyrt::function]
fn version() -> anyrt::Tensor<i64> {
    CALLS.with(|calls| {
        calls.borrow_mut().push(NUMBER);
        calls.borrow().clone().into()
    })
}

#[anyrt::function]
fn explode() {
    panic!("version NUMBER");
}

anyrt::plugin!(versioned, version, explode);
"""


@pytest.mark.slow
def test_each_reload_has_its_own_code_and_thread_locals(toolchain):
    """There are more reloads than initial-exec storage would allow."""
    texts = [VERSIONED.replace("NUMBER", number) for number in "01"]
    paths = [build_rust(text, "versioned", toolchain=toolchain) for text in texts]
    source = """
        from concurrent.futures import ThreadPoolExecutor
        module = rt.load(sys.argv[2])
        first, tensor = module.version, module.version()
        with ThreadPoolExecutor(1) as pool:
            for turn in range(120):
                module = rt.reload(module, sys.argv[1 + turn % 2])
                assert np.from_dlpack(module.version()).tolist() == [turn % 2]
                assert np.from_dlpack(pool.submit(module.version).result()).tolist() == [turn % 2]
                assert f"version {turn % 2}" in str(pool.submit(module.explode).exception())
        assert np.from_dlpack(first()).tolist() == [1, 1]
        rt.unload(module)
        del first, module
        assert np.from_dlpack(tensor).tolist() == [1]
    """
    assert run_python(source, *paths, env={"RUST_BACKTRACE": 0}).stderr.count("panicked") == 120


@pytest.mark.slow
@pytest.mark.skipif(SANITIZED, reason="the sanitizer has its own allocator, and finds leaks itself")
def test_rusts_own_memory_is_freed(toolchain):
    """The count of live objects does not see what Rust allocates."""
    sampler = build_rust(Path(__file__).with_name("sampler.rs"), "sampler", toolchain=toolchain)
    source = """
        import ctypes, contextlib, gc
        class Heap(ctypes.Structure):
            _fields_ = [("counts", ctypes.c_size_t * 10)]
        IN_USE = 7
        mallinfo = ctypes.CDLL(None).mallinfo2
        mallinfo.restype = Heap
        s, x = rt.load(sys.argv[1]), np.zeros(20, "uint8")
        calls = [
            lambda: s.count_up([9], 9),
            lambda: s.count_up([1] * 65, 1),
            lambda: s.hashed({"more than seven": [1]}),
            lambda: s.texts(["a", "\\udcff"]),
            lambda: s.nested([*x.reshape(10, 2), x]),
            lambda: s.parse("x"),
            lambda: s.pass_on(lambda: 1 / 0, "io"),
            lambda: s.explode("bomb", [1]),
            lambda: s.ask(lambda *_: (1, ["a"], None)),
        ]
        def in_use_after(turns):
            for call in calls * turns:
                with contextlib.suppress(ValueError, ZeroDivisionError, rt.InternalError):
                    call()
            gc.collect()
            return mallinfo().counts[IN_USE]
        before = in_use_after(200)
        print(in_use_after(2000) - before)
    """
    grown = int(run_python(source, sampler, env={"RUST_BACKTRACE": 0}).stdout)
    assert grown < 2000 * 8  # the smallest block is 32 bytes


def test_the_example_in_the_docs_runs(toolchain):
    page = (ROOT / "docs" / "rust.md").read_text()
    blocks = {"toml": "", "rust": "", "python": ""}
    for language, code in re.findall(r"^```(toml|rust|python).*?\n(.*?)^```", page, re.M | re.S):
        blocks[language] += code
    home = folder_of(toolchain)
    folder = home / "packages" / "stats"
    with locked(home):
        (folder / "src").mkdir(parents=True, exist_ok=True)
        (folder / "Cargo.toml").write_text(blocks["toml"].replace("path/to/anyrt", str(ROOT)))
        (folder / "src" / "lib.rs").write_text(blocks["rust"])
        cargo("build", "--release", cwd=folder, toolchain=toolchain)
        tested = cargo("test", "--release", cwd=folder, toolchain=toolchain)
        assert "1 passed" in tested.stdout
        run_python(blocks["python"], cwd=home)
