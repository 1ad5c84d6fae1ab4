"""The C runtime under sanitizers: with fuzzed input, and with memory that runs out."""

import os
import shutil

import models
import pytest
from fuzz import fuzzing, seeds
from support import SANITIZED, Assembler, plugin, r, ret, run, slow
from support.applications import c_plugin
from support.llm import MIXED, write_folder
from support.weights import program_with_weights, safetensors_bytes

from pyruntime._build import compile_flags

pytestmark = pytest.mark.skipif(SANITIZED, reason="these programs have a sanitizer of their own")


@pytest.fixture(scope="module", autouse=True)
def _programs():
    fuzzing.build()


@pytest.mark.parametrize("target", fuzzing.C_TARGETS)
def test_a_short_seeded_fuzz_finds_nothing(target, tmp_path):
    done = run(*fuzzing.command(target, tmp_path, "-seed=1", "-runs=3000"))
    assert "Done 3000 runs" in done.stderr


def exhaust(scenario, *files, outcome="", **options):
    """Fail each allocation of a scenario in out_of_memory.c."""
    done = run(fuzzing.BUILD / "out_of_memory", scenario, outcome, *files, **options)
    allocations = int(done.stdout.split()[-1])
    print(f"{scenario}: {allocations} allocations")
    assert allocations > 0


def saved(folder, content):
    (folder / "program.vmexec").write_bytes(content)
    return folder / "program.vmexec"


def test_loading_a_plugin_survives_each_failed_allocation():
    exhaust("load", plugin("demo"))


@pytest.mark.parametrize("scenario", ["members", slow("load"), slow("isolate")])
def test_a_plugin_with_classes_survives_each_failed_allocation(scenario):
    exhaust(scenario, plugin("tally"))


def test_loading_by_name_survives_each_failed_allocation(tmp_path):
    shutil.copy(plugin("life", "-DVERSION=1"), tmp_path / "life.so")
    exhaust("load", "life", env={"ANYRT_PLUGIN_PATH": tmp_path})


def test_loading_a_dependency_survives_each_failed_allocation(tmp_path):
    shutil.copy(plugin("life", "-DVERSION=1"), tmp_path / "liblife.so")
    flags = f"-L{tmp_path}", "-Wl,--no-as-needed", "-llife", "-Wl,-rpath,$ORIGIN"
    source = tmp_path / "user.c"
    source.write_text("#include <anyrt/plugin.h>\nANYRT_PLUGIN(user);\n")
    run("cc", "-shared", "-fPIC", *compile_flags(), source, "-o", tmp_path / "user.so", *flags)
    exhaust("load", tmp_path / "user.so")


@pytest.mark.parametrize(
    ("scenario", "name", "outcome"),
    [("load", "user", ""), ("load", "greedy", "LoadError"), ("list", "-", "")],
)
def test_requirements_and_listing_survive_each_failed_allocation(scenario, name, outcome, tmp_path):
    c_plugin(tmp_path / "libbase.so", "base", "1.10")
    c_plugin(tmp_path / "base.so", "base")
    c_plugin(tmp_path / "middle.so", "middle", "2", ["base>=1.9"])
    c_plugin(tmp_path / "user.so", "user", None, ["middle", "base"])
    c_plugin(tmp_path / "greedy.so", "greedy", None, ["middle<2", "greedy", "absent", "empty"])
    (tmp_path / "empty.so").touch()
    (tmp_path / "script.py").write_text("pass")
    exhaust(scenario, name, outcome=outcome, env={"ANYRT_PLUGIN_PATH": tmp_path})


def test_refusing_a_file_survives_each_failed_allocation(tmp_path):
    exhaust("load", saved(tmp_path, seeds.programs()[0][:-1]), outcome="LoadError")


def test_a_reload_that_runs_out_of_memory_keeps_the_old_version(tmp_path):
    versions = [shutil.copy(plugin("life", f"-DVERSION={n}"), tmp_path / str(n)) for n in (1, 2)]
    exhaust("reload", tmp_path / "life.so", *versions)


@pytest.mark.parametrize("scenario", ["load", "link", "run"])
@pytest.mark.parametrize("model", ["tiny_rnn_native", "tiny_rnn_compiled"])
def test_a_model_survives_each_failed_allocation(scenario, model):
    exhaust(scenario, models.compiled(model))


@pytest.mark.parametrize("offset", [0, 3])
@pytest.mark.parametrize("folder", [".", "absent"])
def test_sharing_weights_survives_each_failed_allocation(offset, folder, tmp_path):
    program = saved(tmp_path, program_with_weights(offset=offset))
    exhaust("load", program, env={"TMPDIR": tmp_path / folder})
    assert list(tmp_path.glob("anyrt-copies-*/*")) == []


@pytest.mark.parametrize(("size", "outcome"), [(14, ""), (15, "LoadError")])
def test_mapping_safetensors_survives_each_failed_allocation(size, outcome, tmp_path):
    (tmp_path / "weights").write_bytes(safetensors_bytes(seeds.HEADERS[0], bytes(size)))
    exhaust("weights", tmp_path / "weights", outcome=outcome)


LLM = fuzzing.BUILD / "libllm.so"


@pytest.mark.slow
def test_loading_the_llm_plugin_survives_each_failed_allocation():
    exhaust("load", LLM)


@pytest.mark.parametrize(("size", "outcome"), [(72, ""), (71, "LoadError")])
def test_the_tensor_cache_survives_each_failed_allocation(size, outcome, tmp_path):
    os.truncate(write_folder(tmp_path, MIXED) / "shard.bin", size)
    exhaust("tensor_cache", LLM, tmp_path, outcome=outcome)


@pytest.mark.parametrize("layer_kind", [0, 3])
def test_the_kv_cache_survives_each_failed_allocation(layer_kind):
    exhaust("kv_cache", LLM, layer_kind)


def test_the_link_report_survives_each_failed_allocation(tmp_path):
    shutil.copy(plugin("life", "-DVERSION=1"), tmp_path / "life.so")
    a = Assembler()
    a.function("main", ["x"], a.call(0, "life.thing"), a.call(0, "vm.builtin.cpoy", r(0)), ret(0))
    program = saved(tmp_path, a.code.to_bytes())
    exhaust("link", program, outcome="LinkError", env={"ANYRT_PLUGIN_PATH": tmp_path})


@pytest.mark.parametrize(("index", "outcome"), [(0, ""), (1, ""), (2, "AssertionError"), (3, "")])
def test_the_builtins_survive_each_failed_allocation(index, outcome, tmp_path):
    exhaust("run", saved(tmp_path, seeds.programs()[index]), outcome=outcome)


def test_a_callback_survives_each_failed_allocation():
    exhaust("callback", plugin("demo"))


def test_a_callback_that_raises_survives_each_failed_allocation():
    exhaust("raising_callback", plugin("demo"), outcome="KeyError")
