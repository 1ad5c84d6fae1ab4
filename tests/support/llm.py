"""TVM as the oracle for language models, and folders of weights."""

import json
import pickle
import tempfile
from pathlib import Path

import models

from support import ROOT, run


def on_tvm(*jobs):
    """Each job is the name of a function in llm_driver.py, and its arguments after the first."""
    with tempfile.TemporaryDirectory() as folder:
        given, results = Path(folder, "jobs"), Path(folder, "results")
        # The driver may run on another Python, which pickles paths under other names.
        plain = [[str(item) if isinstance(item, Path) else item for item in job] for job in jobs]
        given.write_bytes(pickle.dumps(plain))
        script = Path(__file__).with_name("llm_driver.py")
        settings = {"PYTHONPATH": ROOT / "examples", "LD_PRELOAD": ""}
        run(models.PYTHON, script, given, results, env=settings, timeout=900)
        return pickle.loads(results.read_bytes())


def record(name="w", shape=(2, 2), dtype="float32", nbytes=16, byteOffset=0, format="raw"):
    return locals()


def shard(*records, dataPath="shard.bin", nbytes=16, format="raw-shard"):
    return locals()


def write_folder(folder, *shards):
    """The bytes of each shard count up from 0."""
    (folder / "tensor-cache.json").write_text(json.dumps({"metadata": {}, "records": shards}))
    for described in shards:
        content = bytes(index % 256 for index in range(described["nbytes"]))
        (folder / described["dataPath"]).write_bytes(content)
    return folder


# One tensor that is mapped, one that must be aligned, one that is decoded, and an empty one.
MIXED = shard(
    record("param_0"),
    record("param_1", (3,), "int16", 6, 17),
    record("param_2", (4,), "float32", 8, 64, "f32-to-bf16"),
    record("a name that is long", (0, 5), "uint8", 0, 72),
    nbytes=72,
)
