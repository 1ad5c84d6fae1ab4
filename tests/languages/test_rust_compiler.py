"""What an author's crate may say, and the compile errors for what it may not."""

import json
from pathlib import Path

import pytest
from support import TESTS
from support.rust import TOOLCHAINS, build_rust, cargo, folder_of, locked, write_package

import pyruntime as rt


@pytest.fixture(params=TOOLCHAINS)
def toolchain(request):
    return request.param


def run_cargo(toolchain, text, *arguments, crate_types=("cdylib",), **options):
    home = folder_of(toolchain)
    with locked(home):
        package = write_package(home / "packages" / "trial", text, "trial", "2021", crate_types)
        return cargo(*arguments, "--release", cwd=package, toolchain=toolchain, **options)


F = "#[anyrt::function]"
MISTAKES = {
    f"{F} fn f<T>(_x: T) {{}}": "cannot be generic",
    f"{F} fn f<'a, const N: usize>(_x: &'a str) {{}}": "cannot be generic",
    f"{F} fn f(_x: impl Copy) {{}}": "cannot use `impl Trait`",
    f"{F} async fn f() {{}}": "cannot be async",
    f"{F} unsafe fn f() {{}}": "cannot be unsafe",
    f"struct S; impl S {{ {F} fn f(&self) {{}} }}": "cannot take self",
    f"{F} struct S;": "is for functions",
    f"{F} fn f((_a, _b): (i64, i64)) {{}}": "needs a plain name",
    f"{F} fn f(_: i64) {{}}": "needs a plain name",
    f"{F} fn f(#[cfg(any())] _x: i64) {{}}": "cannot have #[cfg]",
    f"{F} fn café() {{}}": "must be ASCII",
    f"{F} fn f(_x: char) {{}}": "Argument<'_>` is not implemented for `char`",
    f"{F} fn f(_x: &[String]) {{}}": "Element` is not satisfied",
    f"{F} fn f() -> i128 {{ 0 }}": "Output` is not implemented for `i128`",
    "#[anyrt::function(fast)] fn f() {}": "the options are quick, pure and defaults",
    "#[anyrt::function(defaults(y = 1))] fn f(_x: i64) {}": "has no parameter `y`",
    "#[anyrt::function(defaults(_x = 1, _x = 2))] fn f(_x: i64) {}": "has two defaults",
    "#[anyrt::function(defaults(_x = 1 + 1))] fn f(_x: i64) {}": "must be a literal",
    "#[anyrt::function(defaults(_x = 1.5))] fn f(_x: i64) {}": "mismatched types",
    "#[anyrt::function(defaults(_x = 300))] fn f(_x: u8) {}": "out of range for `u8`",
    "#[anyrt::function(defaults(_x = 1))] fn f(_x: i64, _y: i64) {}": "after it needs one",
    "anyrt::plugin!(p, absent);": "lists `absent`, but no #[anyrt::function]",
    "pub fn f() {} anyrt::plugin!(p, f);": "lists `f`, but no #[anyrt::function]",
    f"{F} fn f() {{}} anyrt::plugin!(p, f, f);": "`f` is listed twice",
    "anyrt::plugin!();": "expected the plugin's name",
    # No borrow outlives the call, however its lifetime is spelt.
    f"{F} fn f(_x: Vec<&'static str>) {{}}": "cannot be 'static",
    f"type Kept = &'static [u8]; {F} fn f(_x: Option<Kept>) {{}}": "must outlive `'static`",
    f"{F} fn f<'a: 'static>(_x: &'a mut [f32]) {{}}": "must outlive `'static`",
    "pub fn f(v: anyrt::Value) { let _ = v.get::<&mut [u8]>(); }": "is not general enough",
}


@pytest.mark.parametrize(("text", "message"), MISTAKES.items(), ids=range(len(MISTAKES)))
def test_a_mistake_is_a_compile_error(toolchain, text, message):
    done = run_cargo(toolchain, text, "build", "--message-format=json", status=101)
    records = [json.loads(line) for line in done.stdout.splitlines()]
    errors = [record["message"] for record in records if "message" in record]
    # The rendered text would quote the source too.
    words = [error["message"] for error in errors]
    words += [span["label"] or "" for error in errors for span in error["spans"]]
    assert message in "\n".join(words), "".join(error["rendered"] for error in errors)


def test_aborting_on_panic_is_refused(toolchain):
    settings = {"CARGO_PROFILE_RELEASE_PANIC": "abort"}
    done = run_cargo(toolchain, "", "check", status=101, env=settings)
    assert "a panic in a plugin would end its host" in done.stderr


@pytest.mark.slow
def test_the_latest_edition_works():
    version = cargo("--version").stdout.split()[1]
    if [int(part) for part in version.split(".")[:2]] < [1, 85]:
        pytest.skip("edition 2024 needs Rust 1.85")
    library = build_rust(Path(__file__).with_name("sampler.rs"), "sampler", edition="2024")
    module = rt.load(library)
    assert module.scale(2) == 4
    rt.unload(module)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{"LTO": "fat", "STRIP": "symbols"}, {"OPT_LEVEL": 0, "DEBUG_ASSERTIONS": "true"}],
    ids=["link-time optimized", "debug"],
)
def test_other_profiles_work(toolchain, settings):
    text = (TESTS / "plugins" / "relay.rs").read_text()
    env = {f"CARGO_PROFILE_RELEASE_{name}": value for name, value in settings.items()}
    run_cargo(toolchain, text, "build", env=env)
    module = rt.load(folder_of(toolchain) / "target" / "release" / "libtrial.so")
    assert module.call("relay_rust.echo", "through the registry") == "through the registry"
    rt.unload(module)


TESTED = """
//! ```
//! assert_eq!(trial::parse("2").unwrap(), 2);
//! ```
#![forbid(unsafe_code)]

#[anyrt::function]
pub fn parse(text: &str) -> anyrt::Result<i64> {
    Ok(text.parse()?)
}

anyrt::plugin!(trial, parse);

#[test]
fn errors_need_no_runtime() {
    assert_eq!(parse("x").unwrap_err().kind(), "ValueError");
}

#[test]
#[should_panic(expected = "works only in a loaded plugin")]
fn the_registry_does() {
    let _ = anyrt::Function::find("trial.parse");
}
"""


def test_an_authors_tests_link_with_no_runtime(toolchain):
    done = run_cargo(toolchain, TESTED, "test", crate_types=("cdylib", "rlib"))
    assert "2 passed" in done.stdout
    assert "1 passed" in done.stdout


NAMES = """
#![forbid(unsafe_code, warnings)]

type Result = i64;

mod time {
    #[anyrt::function]
    pub(super) fn time(args: i64, result: i64, pure: i64) -> super::Result {
        args + result + pure
    }
}

#[anyrt::function]
fn run() {}

#[anyrt::function]
fn concat(str: &str, _call: &str) -> String {
    [str, _call].concat()
}

#[anyrt::function]
fn names() {}

anyrt::plugin!(names, crate::time::time, run, concat, names);
"""


def test_the_macros_hide_none_of_the_authors_names(toolchain):
    module = rt.load(build_rust(NAMES, "names", toolchain=toolchain))
    assert module.time(1, result=2, pure=3) == 6
    assert module.concat(str="a", _call="b") == "ab"
    assert [module.run(), module.names()] == [None, None]
    rt.unload(module)


def test_the_crates_own_examples_pass(toolchain):
    done = run_cargo(toolchain, "", "test", "--doc", "--package", "anyrt")
    assert "3 passed" in done.stdout
