import json
import sys

import models
import numpy as np
import pytest
from foreign import foreign_plugin
from support import Assembler, plugin, r, ret, run

import pyruntime as rt
from pyruntime.cli import main


@pytest.fixture
def anyrt(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, checks its status, and returns all that it printed."""
    monkeypatch.chdir(tmp_path)

    def anyrt(*arguments, status=0):
        capsys.readouterr()
        try:
            found = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            found = exit.code
        out, errors = capsys.readouterr()
        assert found == status, errors
        assert "Traceback" not in errors
        return json.loads(out) if "--json" in arguments else out + errors

    return anyrt


@pytest.fixture(scope="module")
def model():
    return models.compiled("tiny_rnn")


@pytest.fixture
def needy(tmp_path):
    a = Assembler()
    a.function(
        "main", ["x"], a.call(1, "plain.twice", r(0)), a.call(1, "vm.builtin.copy", r(1)), ret(1)
    )
    a.load().save(tmp_path / "needy.vmexec")
    return tmp_path / "needy.vmexec"


@pytest.mark.parametrize("command", ["config", "build", "inspect", "check", "run", "bench"])
def test_help_shows_an_example_and_wrong_usage_is_status_2(anyrt, command):
    assert f"anyrt {command} " in anyrt(command, "--help").partition("example:")[2]
    anyrt(command, status=2)
    anyrt(command, "a", "b", "--nonsense", status=2)


def test_inspect_shows_a_model(anyrt, model):
    text = anyrt("inspect", model, "--disassemble")
    for part in (
        "main(x: Tensor[(n, 16), float32]",
        "  matmul\n",
        "  relax.run.shape_to_tensor\n",
        "(9 tensors, 6,336 bytes",
        "matmul(%0, c",
    ):
        assert part in text
    report = anyrt("inspect", model, "--json")
    assert (report["kind"], sum(c["bytes"] for c in report["constants"])) == ("model", 6336)
    assert "matmul" not in report["imports"]


def test_inspect_runs_none_of_a_plugin(anyrt):
    path = rt.build(
        "#include <anyrt/plugin.h>\n"
        "__attribute__((constructor)) void stop(void) { __builtin_trap(); }\n"
        'ANYRT_FUNCTION(Int, f, (Int, x, 2)) { return 0; } ANYRT_DESCRIBE(f, ANYRT_PURE, "Doc.");\n'
        "ANYRT_PLUGIN(trap, f);"
    )
    assert "trap.f(x: int = 2) -> int [pure]\n      Doc." in anyrt("inspect", path)
    assert "global names are unknown until it is loaded" in anyrt("inspect", foreign_plugin())


def test_check_lists_who_provides_each_import(anyrt, model):
    report = anyrt("check", model, "--json")
    assert (report["ok"], report["imports"]["matmul"]) == (True, "kernel")
    assert report["imports"]["relax.run.shape_to_tensor"] == "builtin"


def test_check_reports_a_gap_that_a_plugin_then_fills(needy):
    command = sys.executable, "-m", "pyruntime", "check", needy
    assert "plain.twice, called by main" in run(*command, status=1).stdout
    assert (
        f"plain.twice      {plugin('plain')}" in run(*command, "--plugin", plugin("plain")).stdout
    )


def test_what_only_python_provides_is_a_gap(anyrt, needy, register):
    register("plain.twice", abs)
    assert "only Python provides it" in anyrt("check", needy, status=1)
    assert anyrt("check", needy, "--json", status=1)["missing"] == ["plain.twice"]
    assert rt.owner("plain.twice") == "Python"


def test_run_takes_files_in_any_order_and_byte_order_and_saves_in_order(anyrt, model):
    x, h = np.random.default_rng(0).random((2, 3, 16), "f")
    np.save("x é.npy", np.asfortranarray(x))
    np.save("h.npy", h.astype(">f4"))
    np.savez_compressed("named.npz", h=h, x=x)
    np.savez("plain.npz", x, h)
    expected = rt.VirtualMachine(rt.load(model))["main"](x, h)
    for inputs in (["x é.npy", "h.npy"], ["named.npz"], ["plain.npz"]):
        anyrt("run", model, "main", inputs[0], "-o", "out.npz", *inputs[1:])
        for found, wanted in zip(np.load("out.npz").values(), expected, strict=True):
            np.testing.assert_array_equal(found, wanted.numpy(), strict=True)
    assert anyrt("run", model, "main", "plain.npz", "--json")["result"][1] == {
        "dtype": "int64",
        "shape": [2],
        "data": [3, 16],
    }
    assert "Tensor([ 3, 16]" in anyrt("run", model, "main", "plain.npz")


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        (["scale", "-2.5", "3"], "-7.5"),
        (["scale", "-1e3", "2"], "-2000.0"),
        (["demo.greet", "123", "true"], "HELLO, 123!"),
        (["echo", "{'a': [1]}"], "Map({'a': Array([1])})"),
        (["echo", "$(plain words)"], "$(plain words)"),
        (["add", "[1, 2]", "[3, 4]", "[0, 0]"], "None"),
    ],
)
def test_run_takes_literals(anyrt, demo, arguments, printed):
    assert anyrt("run", demo.__fspath__(), *arguments) == printed + "\n"


def test_a_mistake_is_a_short_message(anyrt, model, tmp_path):
    np.save("objects.npy", np.array([{}]))
    np.save("double.npy", np.ones((1, 16)))
    (tmp_path / "cut.npz").write_bytes(b"PK\3\4")
    (tmp_path / "empty.npy").touch()
    assert "pickles are never loaded" in anyrt("run", model, "main", "objects.npy", status=1)
    for name in ("cut.npz", "empty.npy", "absent.npy"):
        assert f"cannot read '{name}'" in anyrt("run", model, "main", name, status=1)
    assert "float32, got float64" in anyrt(
        "run", model, "main", "double.npy", "double.npy", status=1
    )
    assert "did you mean main" in anyrt("run", model, "mian", status=1)
    assert "No such file" in anyrt("inspect", "absent.so", status=1)
    assert ".npz" in anyrt("run", model, "main", "-o", "out.txt", status=2)
    assert "its symbols are: n" in anyrt("bench", model, "main", "--dim", "batch=2", status=2)


def test_bench_makes_inputs_profiles_and_traces(anyrt, model, tmp_path):
    report = anyrt(
        "bench",
        model,
        "main",
        "--dim",
        "n=4",
        "--runs",
        "20",
        "--profile",
        "--trace",
        "t.json",
        "--json",
    )
    latencies = list(report["latency_us"].values())
    assert (report["runs"], latencies) == (20, sorted(latencies))
    rows = {row["name"]: (row["kind"], row["calls"]) for row in report["profile"]}
    assert (rows["matmul"], rows["vm.builtin.make_tuple"]) == (("kernel", 6), ("builtin", 1))
    whole, *events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert len(events) == sum(calls for _, calls in rows.values())
    assert all(
        e["ph"] == "X" and 0 <= e["ts"] <= e["ts"] + e["dur"] <= whole["dur"] for e in events
    )


def test_bench_times_a_plugin_or_asks_for_arguments(anyrt, demo):
    assert "p99" in anyrt("bench", demo.__fspath__(), "add", "--dim", "n=8", "--seconds", "0.01")
    assert "cannot make 'value' from its type, Any" in anyrt(
        "bench", demo.__fspath__(), "echo", status=2
    )


def test_nothing_is_lost_to_a_slip(anyrt, demo, tmp_path):
    (tmp_path / "a.c").write_text("int kept;")
    assert "is one of the sources" in anyrt("build", "a.c", "-o", "./a.c", status=2)
    assert (tmp_path / "a.c").read_text() == "int kept;"
    assert "expects" in anyrt("run", demo.__fspath__(), "add", "[1e99]", "[1]", "[0]", status=1)
