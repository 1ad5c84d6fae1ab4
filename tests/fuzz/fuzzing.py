"""Build and run the fuzz targets: python -m fuzz.fuzzing SECONDS [TARGET...]

They run side by side. Corpora, logs and failing inputs are kept in build/faults/TARGET.work; pass a
failing input to build/faults/TARGET to see it fail again.
"""

import re
import subprocess
import sys
from pathlib import Path

from support import ROOT, require, run

from fuzz.seeds import seeds

TARGETS = ("elf", "blob", "executable", "type", "builtins")
BUILD = ROOT / "build" / "faults"


def build():
    compiler = f"-DCMAKE_C_COMPILER={require('clang')}"
    run(require("cmake"), "-S", Path(__file__).parent, "-B", BUILD, "-G", "Ninja", compiler)
    run("cmake", "--build", BUILD, timeout=900)


def command(target, folder, *options):
    """The command that fuzzes `target` in `folder`, which this fills with seeds."""
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(seeds(target)):
        (corpus / f"seed{index}").write_bytes(seed)
    common = "-timeout=30", "-close_fd_mask=1", "-print_final_stats=1"
    return [BUILD / target, corpus, f"-artifact_prefix={folder}/", *common, *options]


def main(seconds, *targets):
    build()
    started = []
    for target in targets or TARGETS:
        folder = BUILD / f"{target}.work"
        arguments = command(target, folder, f"-max_total_time={seconds}")
        with (folder / "log").open("w") as log:
            started.append((target, folder / "log", subprocess.Popen(arguments, stderr=log)))
    for target, log, process in started:
        failed = process.wait()
        done = re.findall("Done .*", log.read_text(errors="replace"))
        print(f"{target}: {f'FAILED, see {log}' if failed else done[-1]}")
    return any(process.returncode for *_, process in started)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
