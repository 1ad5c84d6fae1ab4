"""The weights of a large model are held once on a machine."""

import fcntl
import gc
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import models
import numpy as np
import pytest
from support import TESTS, require, run, run_python
from support.weights import SHARED_COUNT, program_with_weights

import pyruntime as rt

# `describe` gives a tensor's first element and sum, and the file that holds it with its inode.
PRELUDE = """
import os, pickle
def describe(tensor):
    array = np.asarray(tensor)
    assert array.ctypes.data % 64 == 0 and not array.flags.writeable
    for line in open("/proc/self/maps"):
        span, _, _, _, inode, *path = line.split()
        start, end = (int(address, 16) for address in span.split("-"))
        if start <= array.ctypes.data < end:
            right = np.array_equal(array.ravel(), array.flat[0] + np.arange(array.size))
            shared = "/shared-" in "".join(path)
            return f"{array.flat[0]:.0f} {right} {inode if shared else 'private'}"
def weights_of(module):
    return rt.VirtualMachine(module).main()[0]
"""
REPORT = "tensor = weights_of(rt.load(sys.argv[1])); print(describe(tensor), flush=True)\n"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))


@pytest.fixture(params=[0, 3], ids=["aligned", "unaligned"])
def offset(request):
    return request.param


@pytest.fixture
def program(tmp_path, offset):
    (tmp_path / "model.vmexec").write_bytes(program_with_weights(offset=offset))
    return tmp_path / "model.vmexec"


@pytest.fixture
def start():
    """Starts a worker, which stays until its input closes."""
    workers = []

    def start(*arguments, source=REPORT):
        script = f"import sys, numpy as np, pyruntime as rt{PRELUDE}{source}sys.stdin.read()"
        command = [sys.executable, "-c", script, *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        workers.append(subprocess.Popen(command, text=True, **pipes))
        return workers[-1]

    yield start
    for worker in workers:
        with worker:
            worker.kill()


def shared_copies(folder):
    return sorted(folder.glob("anyrt-copies-*/shared-*"))


def answer_from(copy, first=0):
    return f"{first} True {copy.stat().st_ino}\n"


def report(path, before="", **options):
    return run_python(PRELUDE + before + "\n" + REPORT, path, **options).stdout


def weights_of(path):
    return rt.VirtualMachine(rt.load(path)).main()


def test_workers_that_start_together_share_one_copy_until_the_last_goes(program, start, tmp_path):
    workers = [start(shutil.copy(program, tmp_path / f"{i}.vmexec")) for i in range(4)]
    answers = [worker.stdout.readline() for worker in workers]
    (copy,) = shared_copies(tmp_path)
    assert answers == [answer_from(copy)] * 4
    for worker in workers:
        assert copy.exists()
        worker.communicate()
    assert shared_copies(tmp_path) == []


def test_a_library_from_tvm_is_shared_and_may_be_overwritten(start, tmp_path):
    built = models.exported(TESTS / "support" / "weights_recipe.py") / "weights.so"
    library = shutil.copy(built, tmp_path)
    source = """
vm = rt.VirtualMachine(rt.load(sys.argv[1]))
print(describe(vm.weights()), flush=True)
input()
print(float(np.asarray(vm.main(np.ones(1, np.float32)))[-1]), flush=True)
"""
    workers = [start(library, source=source) for _ in range(2)]
    answers = [worker.stdout.readline() for worker in workers]
    (copy,) = shared_copies(tmp_path)
    assert answers == [answer_from(copy)] * 2
    Path(library).write_bytes(b"gone")
    assert [worker.communicate("\n")[0] for worker in workers] == ["1200000.0\n"] * 2


def test_an_unpickled_model_shares_with_a_loaded_one_and_pickles_again(program, start, tmp_path):
    module = rt.load(program)
    (copy,) = shared_copies(tmp_path)
    (tmp_path / "pickle").write_bytes(pickle.dumps(module))
    content = program.read_bytes()
    program.unlink()
    source = """
module = pickle.load(open(sys.argv[1], "rb"))
open(sys.argv[1], "wb").write(pickle.dumps(module))
print(describe(weights_of(module)), flush=True)
"""
    assert start(tmp_path / "pickle", source=source).stdout.readline() == answer_from(copy)
    assert content in (tmp_path / "pickle").read_bytes()


def test_aligned_weights_need_no_second_copy(program, offset, tmp_path):
    large, small, empty = weights_of(program)
    (copy,) = shared_copies(tmp_path)
    assert (copy.read_bytes() == program.read_bytes()) == (offset == 0)
    np.testing.assert_array_equal(large, np.arange(SHARED_COUNT, dtype=np.float32))
    assert (small.numpy().tolist(), empty.shape) == ([7, 8, 9], (0, 2))
    assert [tensor.numpy().ctypes.data % 64 for tensor in (large, small)] == [0, 0]


def test_a_tensor_keeps_the_copy_and_no_descriptor(program, tmp_path, no_leaks):
    descriptors = len(list(Path("/proc/self/fd").iterdir()))
    array = weights_of(program)[0].numpy()
    gc.collect()
    assert (len(shared_copies(tmp_path)), array[-1]) == (1, SHARED_COUNT - 1)
    assert len(list(Path("/proc/self/fd").iterdir())) == descriptors
    del array
    assert shared_copies(tmp_path) == []


def test_old_and_new_weights_live_side_by_side(program, offset, tmp_path):
    module = rt.load(program)
    old = rt.VirtualMachine(module)
    program.write_bytes(program_with_weights(first=5, offset=offset))
    new = rt.VirtualMachine(rt.reload(module))
    os.truncate(program, 0)
    assert [vm.main()[0].numpy()[0] for vm in (old, new)] == [0, 5]
    assert len(shared_copies(tmp_path)) == 2


def test_a_small_model_makes_no_shared_copy(tmp_path):
    (tmp_path / "small.vmexec").write_bytes(program_with_weights(count=1000))
    assert report(tmp_path / "small.vmexec") == "0 True private\n"


def test_a_forked_child_keeps_the_copy(program, tmp_path):
    source = """
import glob
tensor = weights_of(rt.load(sys.argv[1]))
reading, writing = os.pipe()
if os.fork() == 0:
    os.close(writing)
    os.read(reading, 1)  # until the parent has gone
    print(describe(tensor)[:6], len(glob.glob(os.environ["TMPDIR"] + "/*/shared-*")))
"""
    assert run_python(PRELUDE + source, program).stdout == "0 True 1\n"
    assert shared_copies(tmp_path) == []


def test_the_next_process_sweeps_a_killed_workers_copy(program, start, tmp_path):
    worker = start(program)
    worker.stdout.readline()
    worker.kill()
    worker.wait()
    assert len(shared_copies(tmp_path)) == 1
    run_python("rt.load(sys.argv[1])", models.compiled("tiny_rnn"))
    assert shared_copies(tmp_path) == []


@pytest.fixture
def copy(program, tmp_path):
    """The path and the content that the program's shared copy would have."""
    held = weights_of(program)
    (path,) = shared_copies(tmp_path)
    content = path.read_bytes()
    del held
    assert not path.exists()
    return path, content


@pytest.mark.parametrize("left", ["nothing", "a part", "other bytes"])
def test_what_a_killed_writer_left_is_replaced(program, copy, left):
    path, content = copy
    wrong = {"nothing": b"", "a part": content[:100_000], "other bytes": content[:-1] + b"?"}
    path.write_bytes(wrong[left])
    large = weights_of(program)[0]
    assert (path.read_bytes() == content, large.numpy()[-1]) == (True, SHARED_COUNT - 1)


@pytest.mark.slow
@pytest.mark.parametrize("lock", [fcntl.LOCK_SH, fcntl.LOCK_EX], ids=["namesake", "stopped writer"])
def test_a_wrong_copy_that_is_in_use_is_left_alone(program, copy, lock):
    path, content = copy
    wrong = content[:2_000_000] + b"????" + content[2_000_004:]
    path.write_bytes(wrong)
    with path.open() as held:
        fcntl.flock(held, lock)
        assert report(program) == "0 True private\n"
    assert path.read_bytes() == wrong


def test_private_memory_serves_without_a_folder_or_under_a_limit_on_files(program, tmp_path):
    assert report(program, env={"TMPDIR": tmp_path / "absent"}) == "0 True private\n"
    limit = "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
    limit += "resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))"
    assert report(program, limit) == "0 True private\n"
    assert shared_copies(tmp_path) == []


def test_private_memory_serves_when_the_folder_is_full(program, tmp_path):
    unshare = require("unshare"), "--user", "--map-root-user", "--mount"
    if run(*unshare, "true", status=None).returncode:
        pytest.skip("this system allows no such namespace")
    (tmp_path / "small").mkdir()
    shell = "sh", "-c", 'mount -t tmpfs -o size=1m x $TMPDIR && "$@" && ls $TMPDIR/*', "sh"
    script = f"import sys, numpy as np, pyruntime as rt{PRELUDE}{REPORT}"
    command = *unshare, *shell, sys.executable, "-c", script, program
    assert run(*command, env={"TMPDIR": tmp_path / "small"}).stdout == "0 True private\n"
