"""What only shows over many calls, or when everything happens at once."""

import models
import pytest
from support import SANITIZED, TESTS, Assembler, compile_host, plugin, ret, run, run_python
from support.sources import source

import pyruntime as rt


@pytest.mark.slow
@pytest.mark.skipif(SANITIZED, reason="a sanitizer holds on to freed memory")
def test_memory_and_descriptors_stay_flat():
    script = """
        import os
        demo, main = rt.load(sys.argv[1]), rt.VirtualMachine(rt.load(sys.argv[2]))["main"]
        array, rows = np.ones(3), np.ones((3000, 16), "f")

        def fail():
            raise KeyError("in a callback")

        def work(steps):
            for step in range(steps):
                demo.call(lambda *values: values, array, "a text of some length", {"key": step})
                try:
                    demo.call(fail) if step % 2 else demo.scale("wrong", 1)
                except (KeyError, TypeError):
                    pass
                if step % 400 == 0:  # shapes that vary must not fill the pools without end
                    main(rows[: step % 2999], rows[: step % 2999])
            pages = int(open("/proc/self/statm").read().split()[1])
            return pages * os.sysconf("SC_PAGE_SIZE"), len(os.listdir("/proc/self/fd"))

        memory, descriptors = work(100_000)
        memory_after, descriptors_after = work(500_000)
        assert descriptors_after == descriptors
        assert memory_after - memory < 4e6, (memory, memory_after)
    """
    run_python(script, plugin("demo"), models.compiled("tiny_rnn"))


def test_threads_call_register_override_and_reload_while_the_process_forks(tmp_path):
    script = """
        import itertools, os, shutil, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking with threads
        demo_path, path, *versions = sys.argv[1:]
        demo, turns = rt.load(demo_path), itertools.cycle(versions)
        stop, failures = threading.Event(), []

        def reload():
            os.replace(shutil.copyfile(next(turns), f"{path}.{os.getpid()}"), path)
            rt.load(path)

        def call():
            assert demo.call_named("one.value") in (0, 1, 2)

        def register():
            rt.register("passing", abs, override=True)
            rt.unregister("passing")

        def override():
            with rt.override("one.value", lambda: 0):
                call()

        def repeat(action):
            try:
                while not stop.wait(0.0002):
                    action()
            except BaseException as error:
                failures.append(error)

        reload()
        actions = call, call, register, override, reload
        threads = [threading.Thread(target=repeat, args=[action]) for action in actions]
        for thread in threads:
            thread.start()
        for _ in range(40):
            child = os.fork()
            if child == 0:
                try:
                    for action in actions:
                        action()
                    os._exit(0)
                finally:
                    os._exit(1)
            failures += [status for status in os.waitpid(child, 0)[1:] if status]
        stop.set()
        for thread in threads:
            thread.join()
        assert not failures, failures
    """
    versions = [rt.build(source(value=value)) for value in (1, 2)]
    run_python(script, plugin("demo"), tmp_path / "one.so", *versions, timeout=60)


def test_threads_load_and_drop_saved_programs(tmp_path):
    a = Assembler().function("main", ["x"], ret(0))
    for name in "abc":
        (tmp_path / f"{name}.vmexec").write_bytes(a.code.to_bytes())
    host = compile_host(TESTS / "c" / "loads.c", tmp_path / "loads", "-pthread")
    assert run(host, *tmp_path.glob("*.vmexec")).stdout == "60000 loads\n"
