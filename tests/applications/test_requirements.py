"""Versions, and the plugins that a plugin requires."""

import pickle
import shutil
import threading

import pytest
from support import run_python
from support.applications import c_plugin, install, python_plugin
from support.rust import build_rust

import pyruntime as rt

FAILS = 'ANYRT_SETUP() { return anyrt_raise("ValueError", "no luck"); }'


def loaded():
    return [info.name for info in rt.list_plugins() if info.loaded and info.name != "cuda"]


def refusal(name, **options):
    with pytest.raises(rt.LoadError) as caught:
        rt.load(name, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("version", "clauses", "met"),
    [
        ("1.10", ">=1.9", True),
        ("1.9", ">=1.10", False),
        ("1.2", "==1.2.0.0", True),
        ("1.02", "==1.2", True),
        ("1.2.1", "==1.2", False),
        ("1.2", "!=1.2.0", False),
        ("2", ">1.999999999", True),
        ("2", ">2", False),
        ("2", "<=2", True),
        ("2.0", " >= 1.9 , < 2 ", False),
        ("1.9.5", " >= 1.9 , < 2 ", True),
        (None, "", True),
        (None, ">=0", False),
    ],
)
def test_versions_compare_by_number(folder, version, clauses, met):
    python_plugin(folder / "codec.py", version)
    python_plugin(folder / "user.py", None, [f"codec{clauses}"])
    if met:
        assert rt.load("user").one() == rt.get_function("codec.one")() == 1
    else:
        assert refusal("user").endswith(f"version {version}" if version else "no version")
        assert loaded() == []


@pytest.mark.parametrize(
    "text",
    ["", "1.", ".1", "v1", "1.0rc1", "1 ", "1\0", "1234567890", "1." * 8 + "1", "9" * 10**6],
    ids=lambda text: ascii(text[:20]),
)
def test_a_malformed_version_is_refused(folder, text):
    python_plugin(folder / "codec.py", text)
    message = refusal("codec")
    assert "expected a version such as '1.2.0', got '" in message and len(message) < 500


@pytest.mark.parametrize(
    "text",
    ["", ">=1", "a=1", "a~=1", "a>=", "a>=1,", "a 1", "a,b", "../a", "a.so", "a\0", "a" * 128],
    ids=lambda text: ascii(text[:20]),
)
def test_a_malformed_requirement_is_refused(folder, text):
    python_plugin(folder / "user.py", None, [text])
    assert "expected a requirement such as 'codec' or" in refusal("user")


@pytest.mark.parametrize(
    "code",
    [
        "ANYRT_REQUIRES = list('a')",
        "ANYRT_REQUIRES = [1]",
        "ANYRT_PLUGIN_VERSION = 1.2",
        "ANYRT_PLUGIN_VERSION = ['1']",
        "if True: ANYRT_REQUIRES = ['a']",
        "ANYRT_REQUIRES = []; ANYRT_REQUIRES += ['a']",
    ],
)
def test_a_python_file_must_state_them_as_literals(folder, code):
    python_plugin(folder / "user.py", code=code)
    assert "expected one assignment of a literal at the top level" in refusal("user")


@pytest.mark.slow
def test_the_limits_on_numbers_of_requirements(folder):
    python_plugin(folder / "wide.py", None, ["a"] * 65)
    assert "at most 64 requirements" in refusal("wide")
    for index in range(258):
        python_plugin(folder / f"link{index}.py", None, [f"link{index - 1}"] if index else [])
    assert "more than 256 plugins" in refusal("link257")
    assert rt.load("link40").one() == 1
    assert len(loaded()) == 41


def test_each_language_states_them_alike(folder):
    source = folder / "cxx.cc"
    source.write_text(
        "#include <anyrt/plugin.hpp>\nint one() { return 1; }\nANYRT_DEF(one);\n"
        'ANYRT_PLUGIN_VERSION("2.0");\nANYRT_REQUIRES("plain>=1");\nANYRT_REQUIRES("script");\n'
        "ANYRT_PLUGIN(cxx, one);\n"
    )
    shutil.copy(rt.build(source, flags=["-Wall", "-Wpedantic", "-Werror"]), folder / "cxx.so")
    c_plugin(folder / "plain.so", "plain", "1.0")
    python_plugin(folder / "script.py", "3", ["plain"])
    rust = (
        "#[anyrt::function]\nfn one() -> i64 { 1 }\n"
        'anyrt::plugin_version!(env!("CARGO_PKG_VERSION"));\n'
        'anyrt::requires!("cxx==2", "script<4");\nanyrt::plugin!(needy, one);\n'
    )
    shutil.copy(build_rust(rust, "needy"), folder)
    stated = {info.name: (info.version, info.requirements) for info in rt.list_plugins()}
    assert stated["cxx"] == ("2.0", ("plain>=1", "script"))
    assert stated["needy"] == ("0.0.0", ("cxx==2", "script<4"))
    rt.load("needy")
    assert loaded() == ["cxx", "needy", "plain", "script"]


def test_each_requirement_is_set_up_once_and_before_its_users(folder, register):
    order = []
    register("test.note", order.append)
    graph = {"top": ["left", "right"], "left": ["base"], "right": ["base", "left"], "base": []}
    for name, requires in graph.items():
        python_plugin(
            folder / f"{name}.py", "1", requires, f"rt.get_function('test.note')({name!r})"
        )
    rt.load("top")
    assert order == ["base", "left", "right", "top"]


def test_one_error_says_who_wants_what_and_no_code_runs(folder):
    aborts = "ANYRT_SETUP() { abort(); }"
    c_plugin(folder / "fine.so", "fine", "1.8", code=aborts)
    python_plugin(folder / "middle.py", "2", ["fine>=1.9", "top"])
    (folder / "empty.so").touch()
    c_plugin(folder / "top.so", "top", "1.0", ["fine", "middle", "empty", "absent>=1"], aborts)
    assert refusal("top").splitlines()[:6] == [
        f"cannot load '{folder}/top.so': a requirement is not met:",
        f"  middle 2 requires fine>=1.9, but '{folder}/fine.so' has version 1.8",
        "  middle 2 requires top, but that makes a cycle: top -> middle -> top",
        f"  top 1.0 requires empty, but anyrt cannot load '{folder}/empty.so': the file is empty",
        "  top 1.0 requires absent>=1, but anyrt cannot find a plugin named 'absent' "
        "(for a file, write './absent'); looked in:",
        f"    {folder}/libabsent.so (ANYRT_PLUGIN_PATH)",
    ]


@pytest.mark.parametrize("failing", ["last", "user", "python", "name"])
def test_a_failed_load_takes_back_the_requirements_that_it_brought(folder, failing, register):
    c_plugin(folder / "early.so", "early")
    python_plugin(folder / "base.py")
    c_plugin(folder / "middle.so", "middle", None, ["base", "early"])
    c_plugin(folder / "last.so", "last", code=FAILS if failing == "last" else "")
    if failing == "python":
        python_plugin(folder / "user.py", None, ["middle", "last"], "rt.load('middle'); 1 / 0")
    else:
        code = FAILS if failing == "user" else ""
        c_plugin(folder / "user.so", "user", None, ["middle", "last"], code)
    if failing == "name":
        register("user.one", lambda: 1)
    rt.load("early")
    before = rt.list_functions()
    reason = {"last": "last.so', which failed to load", "user": "no luck", "python": "division"}
    assert reason.get(failing, "already registered") in refusal("user")
    assert (rt.list_functions(), loaded()) == (before, ["early"])


def test_a_requirement_stays_if_another_thread_has_asked_for_it(folder, register):
    def load_on_another_thread():
        thread = threading.Thread(target=rt.load, args=["middle"])
        thread.start()
        thread.join()

    register("test.meanwhile", load_on_another_thread)
    python_plugin(folder / "base.py")
    python_plugin(folder / "middle.py", None, ["base"])
    python_plugin(
        folder / "user.py", None, ["middle"], "rt.get_function('test.meanwhile')(); 1 / 0"
    )
    refusal("user")
    assert loaded() == ["base", "middle"]


def test_a_loaded_plugin_counts_before_any_file(folder):
    (folder / "elsewhere").mkdir()
    rt.load(c_plugin(folder / "elsewhere" / "any.so", "codec", "1.0"))
    c_plugin(folder / "codec.so", "codec", "2.0")
    python_plugin(folder / "user.py", None, ["codec>=2"])
    assert f"the loaded '{folder}/elsewhere/any.so' has version 1.0" in refusal("user")


def test_a_reload_may_not_break_a_loaded_user(folder):
    python_plugin(folder / "codec.py", "1.0")
    python_plugin(folder / "user.py", None, ["codec<2"])
    user, codec = rt.load("user"), rt.load("codec")
    python_plugin(folder / "codec.py", "1.1")
    codec = rt.reload(codec)
    python_plugin(folder / "codec.py", "2.0")
    with pytest.raises(rt.LoadError, match=r"user requires codec<2, but .* has version 2.0"):
        rt.reload(codec)
    rt.unload(user)
    assert rt.reload(codec).one() == 1


def test_an_installed_plugin_can_be_required(folder, monkeypatch):
    install(folder / "site", codec="codec_module")
    python_plugin(folder / "site" / "codec_module.py", "1.5")
    monkeypatch.syspath_prepend(folder / "site")
    c_plugin(folder / "user.so", "user", None, ["codec>=1"])
    rt.load("user")
    assert loaded() == ["codec", "user"]


def test_requirements_travel_with_a_pickled_plugin(folder):
    c_plugin(folder / "codec.so", "codec", "1.0")
    python_plugin(folder / "user.py", None, ["codec"])
    (folder / "pickled").write_bytes(pickle.dumps(rt.load("user").one))
    script = """
        import pickle
        assert pickle.load(open(sys.argv[1], "rb"))() == rt.get_function("codec.one")() == 1
    """
    run_python(script, folder / "pickled", env={"ANYRT_PLUGIN_PATH": ""})


def test_an_isolated_plugin_has_its_requirements_in_its_worker(folder):
    c_plugin(folder / "codec.so", "codec", "1.0")
    code = "rt.register('user.use', lambda: rt.owner('codec.one'))"
    python_plugin(folder / "user.py", None, ["codec>=1"], code)
    python_plugin(folder / "greedy.py", None, ["codec>=2"])
    assert refusal("greedy", isolated=True) == refusal("greedy")
    assert rt.load("user", isolated=True).use() == str(folder / "codec.so")
    assert loaded() == ["user"]
