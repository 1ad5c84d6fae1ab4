"""How many more short calls two threads make than one. It is for a free-threaded Python."""

from __future__ import annotations

import importlib
import multiprocessing
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import numpy as np
from timing import Ratio, print_table

import pyruntime as rt
from pyruntime._packaging import write_package

CALLS = 200_000
ROUNDS = 21
# The threads share the module `m`, which is a global. Each has its own arguments.
ROWS = {
    "`abs(-1)`, with no anyrt": "abs(-1)",
    "`m.add(1, 2)`": "m.add(1, 2)",
    "`c.bump(1)`, a method": "c.bump(1)",
    "`m.echo(s)`, a string": "m.echo(s)",
    "`m.size(d)`, a dict of eight": "m.size(d)",
    "`m.first(x)`, a NumPy array": "m.first(x)",
    "`m.call(f, 7)`, a callback": "m.call(f, 7)",
    "`m.counter()`, which returns an object": "m.counter()",
}
WORK = """
def work(start, spans):
    c, s, x = m.counter(), "a short string", np.ones(16, np.float32)
    d, f = {{f"key{{i}}": i for i in range(8)}}, lambda value: value
    start.wait()
    began = perf_counter()
    for _ in range({calls}):
        {code}
    spans.put((began, perf_counter()))
"""
FORK = multiprocessing.get_context("fork")


def take_span(spans: multiprocessing.SimpleQueue[tuple[float, float]]) -> tuple[float, float]:
    if spans.empty():
        sys.exit("a worker failed, with the error above")
    return spans.get()


def seconds_a_call(work: object, kind: type, count: int) -> float:
    """The time that `count` threads or processes take, divided by the calls of them all."""
    start, spans = FORK.Barrier(count), FORK.SimpleQueue()
    workers = [kind(target=work, args=(start, spans)) for _ in range(count)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    beginnings, ends = zip(*(take_span(spans) for _ in workers), strict=True)
    return (max(ends) - min(beginnings)) / (CALLS * count)


def measure(module: object, code: str) -> list[object]:
    """Processes share nothing, so their gain is the most that the machine gives to threads."""
    names = {"m": module, "np": np, "perf_counter": time.perf_counter}
    exec(WORK.format(calls=CALLS, code=code), names)
    one, threads, processes = [], [], []
    for _ in range(ROUNDS):
        one.append(seconds_a_call(names["work"], threading.Thread, 1))
        threads.append(seconds_a_call(names["work"], threading.Thread, 2))
        processes.append(seconds_a_call(names["work"], FORK.Process, 2))
    return [f"{median(one) * 1e9:,.0f}", Ratio.of(one, threads), Ratio.of(one, processes)]


def main() -> None:
    library = rt.build(Path(__file__).parent / "peers" / "written_anyrt.c")
    with tempfile.TemporaryDirectory() as folder:
        write_package(library, Path(folder))
        sys.path.insert(0, folder)
        imported = importlib.import_module("written_anyrt")
    loaded = rt.load(library)
    rows = [[row, *measure(imported, code), *measure(loaded, code)] for row, code in ROWS.items()]
    gains = ["two threads", "two processes"]
    header = ["Call", "import, ns", *gains, "rt.load, ns", *gains]
    gil = "with" if getattr(sys, "_is_gil_enabled", lambda: True)() else "without"
    print_table(f"Two threads, on Python {sys.version.split()[0]} {gil} the GIL", header, rows)


if __name__ == "__main__":
    main()
