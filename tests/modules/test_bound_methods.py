"""A method does the same whether it is called at once or bound first."""

import copy
import gc
import weakref

import pytest

import pyruntime as rt

SOURCE = """
#include <anyrt/plugin.h>
typedef struct Box { AnyrtObject object; AnyrtFunction *callback; } Box;
ANYRT_CLASS(Box, NULL);
ANYRT_INIT(Box) { return 0; }
ANYRT_FIELD(Box, Function, callback);
ANYRT_METHOD(Box, Int, from) { *result = 1; return 0; }
ANYRT_FUNCTION(Any, Box_twice, (Object(Box), self)) {
  AnyrtFunction *callback = self->callback;
  AnyrtAny nothing;
  ANYRT_TRY(anyrt_function_call(callback, NULL, 0, &nothing));
  return anyrt_function_call(callback, NULL, 0, result);
}
ANYRT_FUNCTION(Object(Box), Box_me, (Object(Box), self)) { *result = anyrt_retain(self); return 0; }
ANYRT_FUNCTION(None, Box___exit__, (Object(Box), self)) { return 0; }
ANYRT_FUNCTION(Bool, Box___eq__, (Object(Box), self), (Object(Box), other)) {
  *result = self == other;
  return 0;
}
ANYRT_PLUGIN(boxes);
"""


@pytest.fixture(scope="module")
def box_class():
    module = rt.load(rt.build(SOURCE))
    yield module.Box
    rt.unload(module)


def test_a_callback_may_replace_itself(box_class):
    box, calls = box_class(), []
    box.callback = lambda: calls.append(setattr(box, "callback", int))
    twice = box.twice
    twice()
    assert len(calls) == 2


def test_it_keeps_an_object_of_a_subclass_and_lets_a_cycle_go(box_class):
    subclass = type("Subclass", (box_class,), {})
    me = subclass().me
    assert type(me()) is subclass
    me().itself = me
    reference = weakref.ref(me())
    del me
    gc.collect()
    assert reference() is None


def test_special_methods_keep_their_rules(box_class):
    box = box_class()
    leave, equals = box.__exit__, box.__eq__
    assert leave(None, None, None) is None
    assert equals(1) is NotImplemented


def test_it_copies_and_has_weak_references(box_class):
    box = box_class()
    assert copy.copy(box.from_)() == weakref.WeakMethod(box.from_)()() == 1
