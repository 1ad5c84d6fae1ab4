"""Threads that share plugins' objects and classes."""

import gc
import time
import weakref
from contextlib import suppress

from support import TESTS, run_python
from support.cxx import cxx_plugin
from support.threads import THREADS, on_each_thread, while_repeating

import pyruntime as rt

ROUNDS = 3000


def collect():
    gc.collect()
    time.sleep(0.001)  # or the other threads would hardly run


def test_every_object_is_destroyed_once(tally):
    before = tally.destructions()
    handed_on = [None] * 8

    def work(number):
        for i in range(ROUNDS):
            counter = tally.Counter(number)
            assert tally.echo(counter) is counter and counter.total == number
            handed_on[i % 8] = counter  # so that another thread frees it

    on_each_thread(work)
    handed_on.clear()
    gc.collect()
    assert tally.destructions() - before == THREADS * ROUNDS


def test_an_object_has_one_python_object_while_those_come_and_go(tally):
    held = tally.echo([tally.Counter(7)])

    def work(_):
        for _ in range(10 * ROUNDS):
            counter = held[0]
            assert held[0] is counter and counter.total == 7
            del counter

    on_each_thread(work)


def test_quick_methods_of_one_object_take_turns(tally):
    counter = tally.Counter()

    def work(_):
        for _ in range(20 * ROUNDS):
            counter.add(-1)

    on_each_thread(work)
    assert counter.total == -THREADS * 20 * ROUNDS


def test_a_bound_method_of_a_class_as_in_release_0_1_takes_turns_too(demo):
    counter = demo.counter()

    def work(_):
        add = counter.add
        for _ in range(20 * ROUNDS):
            add(1)

    on_each_thread(work)
    assert counter.add(0) == THREADS * 20 * ROUNDS


def test_threads_read_and_write_a_field_of_a_cxx_class():
    shelves = rt.load(cxx_plugin("shelves"))
    shelf = shelves.Shelf("shared")
    versions = [{f"a long title {number} {i}": number for i in range(20)} for number in range(4)]

    def work(number):
        for _ in range(ROUNDS):
            shelf.books = versions[number]
            assert shelf.books in versions

    on_each_thread(work)
    rt.unload(shelves)


def test_only_one_thread_initializes_an_object(tally):
    blanks = [tally.Counter.__new__(tally.Counter) for _ in range(ROUNDS)]

    def work(number):
        successes = 0
        for blank in blanks:
            with suppress(TypeError):
                blank.__init__(number)
                successes += 1
            assert tally.total_of(blank) in range(THREADS)
        return successes

    assert sum(on_each_thread(work)) == ROUNDS


def test_a_field_keeps_its_old_value_for_a_method_that_is_using_it(tally):
    box = tally.Box()
    box.callback = lambda: 0

    def work(number):
        for _ in range(ROUNDS // 3):
            box.callback = lambda: time.sleep(0) or number  # it gives up its turn
            assert box.fire() in range(THREADS)

    while_repeating(collect, work)


def test_a_subclass_keeps_its_state_while_only_native_code_holds_it(tally):
    class Named(tally.Box):
        def __init__(self, name):
            super().__init__()
            self.name = name

    root = tally.Box()
    root.next = Named(0)
    made = []

    def work(number):
        for _ in range(ROUNDS // 2):
            child = Named(number)
            child.callback = lambda child=child: child.name  # a cycle
            made.append(weakref.ref(child))
            root.next = child
            del child
            found = root.next
            assert type(found) is Named and found.fire() == found.name

    while_repeating(collect, work)
    root.next = None
    gc.collect()
    assert [reference for reference in made if reference()] == []


def test_threads_agree_on_a_class_that_the_collector_keeps_freeing(tally):
    digits = tally.Digits()

    def work(_):
        for _ in range(ROUNDS // 10):
            first, second = reversed(digits), reversed(digits)
            assert type(first) is type(second) and list(first) == [3, 2, 1]
            del first, second
            time.sleep(0.0002)

    while_repeating(collect, work)


def test_a_greenlet_may_be_left_inside_a_quick_method():
    """Without a GIL, the method has locked its object."""
    source = """
        from greenlet import getcurrent, greenlet
        from support import plugin
        from support.threads import together

        box, main = rt.load(plugin("tally")).Box(), getcurrent()

        class Switching:
            def __fspath__(self):
                return main.switch()

        setter = greenlet(lambda: setattr(box, "label", Switching()))
        setter.switch()
        box.label = "meanwhile"
        print(*together(lambda: box.label))
        setter.switch("afterwards")
        print(box.label)
    """
    printed = run_python(source, env={"PYTHONPATH": TESTS}, timeout=60).stdout
    assert printed == "meanwhile\nafterwards\n"
