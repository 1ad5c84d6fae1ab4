"""Reloading and unloading plugins, and their tear-down."""

import gc
import os
import pickle
import shutil
import threading
from pathlib import Path

import models
import pytest
from support import plugin, run_python
from support.loading import place
from support.sources import source

import pyruntime as rt
from pyruntime._binding import lib, new_object, pointer_to


def test_reload_gives_new_code_and_keeps_the_old_working(tmp_path, load):
    path = place(tmp_path / "one.so", source(functions=("value", "dropped")))
    first = load(path)
    old = first.value
    place(path, source(value=2, functions=("value", "added")))
    assert old() == 1
    second = rt.reload(first)
    assert (old(), first.dropped(), second.value(), rt.get_function("one.value")()) == (1, 1, 2, 2)
    assert rt.list_functions("one.") == ["one.added", "one.value"]
    rt.unload(first)  # no longer the loaded version, so this changes nothing
    assert rt.reload(second) == second
    rt.unload(second)
    assert (rt.list_functions("one."), second.value()) == ([], 2)


@pytest.mark.parametrize("broken", ["truncated", "set-up", "name"])
def test_a_failed_reload_leaves_the_old_version(tmp_path, load, register, broken):
    register("one.taken", abs)
    path = place(tmp_path / "one.so", source())
    module = load(path)
    if broken == "truncated":
        path.write_bytes(path.read_bytes()[:999])
    else:
        extra = "ANYRT_SETUP() { return -1; }" if broken == "set-up" else ""
        place(path, source(value=2, functions=("value", "taken"), extra=extra))
    with pytest.raises(rt.LoadError):
        rt.reload(module)
    assert rt.get_function("one.value")() == 1


def test_an_override_outlasts_a_reload(tmp_path, load):
    path = place(tmp_path / "one.so", source())
    load(path)
    with rt.override("one.value", lambda: 0):
        load(place(path, source(value=2)))
        assert rt.get_function("one.value")() == 0
    assert rt.get_function("one.value")() == 2


def test_a_version_is_current_from_the_moment_that_its_names_are(tmp_path, load, register):
    """A destructor runs at that moment, as a fork by another thread may."""
    path, seen = tmp_path / "life.so", []

    class Guard:
        def __call__(self):
            pass

        def __del__(self):
            seen.append(rt.load(path).closure()())

    def on_event(what, version):
        if (what, version) == ("set up", 1):
            rt.register("life.guard", Guard())  # which belongs to that version

    register("test.event", on_event)
    for version in 1, 2:
        load(shutil.copyfile(plugin("life", f"-DVERSION={version}"), path))
    assert seen == [2]


def test_tear_down_waits_for_all_that_a_version_made(tmp_path, no_leaks, load, register):
    events = []
    register("test.event", lambda what, version: events.append(f"{what} {version}"))
    path = tmp_path / "life.so"
    shutil.copyfile(plugin("life", "-DVERSION=1"), path)
    first = rt.load(path)
    things = [first.thing(), first.tensor(), first.closure(), rt.get_function("life.extra")]
    shutil.copyfile(plugin("life", "-DVERSION=2"), path)
    second = rt.reload(first)
    del first
    assert (things[0].version(), things[1].numpy().tolist(), things[2](), things[3]()) == (
        1,
        [1],
        1,
        1,
    )
    assert (second.thing().version(), rt.get_function("life.extra")()) == (2, 2)
    with pytest.raises(TypeError, match="made by another version of the plugin"):
        second.use(things[0])
    for _ in range(len(things)):
        assert events == ["set up 1", "set up 2"]
        things.pop()
    assert events[2:] == ["torn down 1"]
    rt.unload(second)
    del second
    assert (events[3:], rt.list_functions("life.")) == (["torn down 2"], [])


def test_a_plugins_override_of_a_builtin_ends_when_it_is_unloaded(tmp_path):
    setup = """ANYRT_SETUP() {
      AnyrtFunction *mine;
      ANYRT_TRY(anyrt_registry_get("one.value", &mine));
      int status = anyrt_registry_set("vm.builtin.null_value", mine, true);
      anyrt_release(mine);
      return status;
    }"""
    module = rt.load(place(tmp_path / "one.so", source(extra=setup)))
    assert rt.get_function("vm.builtin.null_value")() == 1
    rt.unload(module)
    assert rt.get_function("vm.builtin.null_value")() is None


def test_reloads_are_safe_while_threads_call(tmp_path, demo, load):
    path, seen, stop = tmp_path / "one.so", set(), threading.Event()
    versions = [rt.build(source(value=value)) for value in (1, 2)]
    load(shutil.copyfile(versions[0], path))

    def call():
        while not stop.is_set():
            try:
                seen.add(demo.call_named("one.value"))
            except Exception as error:
                seen.add(repr(error))

    threads = [threading.Thread(target=call) for _ in range(3)]
    for thread in threads:
        thread.start()
    for step in range(40):
        load(shutil.copyfile(versions[step % 2], path))
    stop.set()
    for thread in threads:
        thread.join()
    assert seen == {1, 2}


def test_a_thousand_reloads_use_no_more_descriptors(tmp_path):
    script = """
        import os, resource, shutil
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        path, *versions = sys.argv[1:]
        module, kept = rt.load(shutil.copyfile(versions[1], path)), []
        descriptors = len(os.listdir("/proc/self/fd"))
        for step in range(1000):
            shutil.copyfile(versions[step % 2], path)
            module = rt.reload(module)
            kept.append(module.value)
        assert [function() for function in kept] == [1, 2] * 500
        assert len(os.listdir("/proc/self/fd")) == descriptors
    """
    run_python(script, tmp_path / "one.so", *(rt.build(source(value=value)) for value in (1, 2)))


def test_a_released_model_is_unmapped(tmp_path, no_leaks):
    path = shutil.copyfile(models.compiled("tiny_rnn"), tmp_path / "passing.so")
    main = rt.VirtualMachine(rt.load(path))["main"]
    assert "passing.so" in Path("/proc/self/maps").read_text()
    del main
    gc.collect()
    assert "passing.so" not in Path("/proc/self/maps").read_text()


def test_reload_is_not_advised_for_a_name_that_python_has():
    with rt.override("one.value", abs), pytest.raises(rt.LoadError, match="by Python") as caught:
        rt.load(rt.build(source()))
    assert "reload" not in str(caught.value)


def test_reload_builds_edited_sources_again_or_takes_another_file(tmp_path):
    (tmp_path / "one.c").write_text(source())
    module = rt.load(rt.build(tmp_path / "one.c"))
    (tmp_path / "one.c").write_text(source(value=2))
    with pytest.raises(rt.LoadError, match=r"use reload\(plugin, path\)"):
        rt.load(rt.build(source(value=2)))
    module = rt.reload(module)
    assert module.value() == 2
    module = rt.reload(module, rt.build(source(value=3)))
    assert rt.get_function("one.value")() == 3
    rt.unload(module)


def reload_from_c(module):
    return new_object("AnyrtModule", lib.anyrt_module_reload, pointer_to(module, "AnyrtModule"))


@pytest.mark.parametrize("reload", [rt.reload, reload_from_c])
def test_reload_follows_a_link_that_has_been_moved(tmp_path, reload):
    link = tmp_path / "current.so"
    link.symlink_to(place(tmp_path / "v1.so", source()))
    module = rt.load(link)
    link.unlink()
    link.symlink_to(place(tmp_path / "v2.so", source(value=2)))
    module = reload(module)
    assert module.value() == rt.get_function("one.value")() == 2
    rt.unload(module)


@pytest.mark.parametrize("by_reloading", [True, False])
def test_a_version_from_another_file_replaces_the_old_one_in_a_worker_too(tmp_path, by_reloading):
    first = rt.load(place(tmp_path / "first.so", source()))
    (tmp_path / "1").write_bytes(pickle.dumps(first))
    path = place(tmp_path / "second.so", source(value=2))
    second = rt.reload(first, path) if by_reloading else rt.unload(first) or rt.load(path)
    (tmp_path / "2").write_bytes(pickle.dumps(second))
    rt.unload(second)
    script = """
        import pickle
        for name in "12":
            pickle.loads(open(name, "rb").read())
            print(rt.get_function("one.value")())
    """
    assert run_python(script, cwd=tmp_path).stdout == "1\n2\n"


@pytest.mark.parametrize("value", [1, 2])
def test_the_file_of_a_reload_is_the_plugins_from_then_on(tmp_path, value):
    module = rt.load(place(tmp_path / "first.so", source()))
    module = rt.reload(module, place(tmp_path / "second.so", source(value=value)))
    place(tmp_path / "second.so", source(value=3))
    module = rt.reload(module)
    rt.unload(module)
    assert (os.fspath(module), module.value()) == (str(tmp_path / "second.so"), 3)


def test_a_moved_link_to_a_folder_is_noticed_however_the_path_is_spelled(
    tmp_path, monkeypatch, load
):
    monkeypatch.chdir(tmp_path)
    for value, path in (1, "current/one.so"), (2, "./current//one.so"):
        place(tmp_path / f"v{value}" / "one.so", source(value=value))
        Path("current").unlink(missing_ok=True)
        Path("current").symlink_to(f"v{value}")
        assert load(path).value() == rt.get_function("one.value")() == value


def test_a_reload_builds_in_the_folder_of_the_first_build(tmp_path, monkeypatch):
    (tmp_path / "one.c").write_text(source(value="VALUE", extra="#include <value.h>"))
    (tmp_path / "value.h").write_text("#define VALUE 1")
    monkeypatch.chdir(tmp_path)
    module = rt.load(rt.build("one.c", flags=["-I."]))
    monkeypatch.chdir("/")
    (tmp_path / "value.h").write_text("#define VALUE 2")
    module = rt.reload(module)
    rt.unload(module)
    assert module.value() == 2


def test_tear_down_may_wait_for_a_thread_that_calls_python():
    text = """
        #include <anyrt/plugin.h>
        #include <pthread.h>
        static AnyrtFunction *callback;
        static void *call(void *unused) {
          anyrt_function_call(callback, NULL, 0, &(AnyrtAny){0});
          return NULL;
        }
        ANYRT_FUNCTION(None, keep, (Function, f)) { callback = anyrt_retain(f); return 0; }
        ANYRT_TEARDOWN() {
          pthread_t thread;
          pthread_create(&thread, NULL, call, NULL);
          pthread_join(thread, NULL);
          anyrt_release(callback);
        }
        ANYRT_PLUGIN(waiter, keep);
    """
    script = """
        module = rt.load(sys.argv[1])
        function = module.keep
        function(lambda: print("called"))
        rt.unload(module)
        del module, function
        print("done")
    """
    assert run_python(script, rt.build(text), timeout=60).stdout == "called\ndone\n"
