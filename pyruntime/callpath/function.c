// The base of pyruntime.Function.
#include "callee.h"

static NEVER_INLINE PyObject *call_function(PyObject *self, PyObject *const *args,
                                            size_t flagged_count, PyObject *names) {
  const Callee *callee = &((FunctionHandle *)self)->callee;
  return callee_call(callee, args, PyVectorcall_NARGS(flagged_count), names);
}

// With no arguments to pack, a call needs much less of a stack frame.
static PyObject *call_nullary(PyObject *self, PyObject *const *args, size_t flagged_count,
                              PyObject *names) {
  if (unlikely(names || PyVectorcall_NARGS(flagged_count) || thread_stack_may_be_low())) {
    return call_function(self, args, flagged_count, names);
  }
  AnyrtAny result;
  int status = call_run(&((FunctionHandle *)self)->callee.spec, NULL, 0, NULL, &result);
  return likely(status == 0) ? box(any_read(&result)) : raise_native_error();
}

static vectorcallfunc best_call(const Callee *callee) {
  bool is_nullary = callee->count == 0 && callee->quick && !callee->guides_boxing;
  return is_nullary ? call_nullary : call_function;
}

const Callee *function_callee(PyObject *self) {
  FunctionHandle *handle = (FunctionHandle *)self;
  Callee *callee = &handle->callee;
  if (callee->handle) return callee;
  const Function *function = function_of(handle->base.value.as.function);
  callee_init(callee, function ? &function->spec : NULL);
  callee->handle = self;
  handle->vectorcall = best_call(callee);
  return callee;
}

#ifdef Py_GIL_DISABLED

#define CALLS_BEFORE_DEFERRING 1000

// Threads that fetch one function slow each other down, unless its counting is deferred. But then
// its plugin's tear-down must wait for the collector. So that is done only once other threads have
// called the function often.
static PyObject *call_and_count(PyObject *self, PyObject *const *args, size_t flagged_count,
                                PyObject *names) {
  FunctionHandle *handle = (FunctionHandle *)self;
  if (handle->maker != &this_thread &&
      shared_add(&handle->calls_by_others, 1) == CALLS_BEFORE_DEFERRING) {
    shared_store(&handle->vectorcall, best_call(&handle->callee));
    PyObject *outcome = PyObject_CallMethod(self, "_defer_counting", NULL);
    if (!outcome) return NULL;
    Py_DECREF(outcome);
  }
  return call_function(self, args, flagged_count, names);
}

// The callee is worked out now, while no other thread can see the handle.
static void prepare_handle(FunctionHandle *handle) {
  function_callee((PyObject *)handle);
  handle->maker = &this_thread;
  handle->vectorcall = call_and_count;
}

static PyObject *call_locked(PyObject *self, PyObject *const *args, size_t flagged_count,
                             PyObject *names) {
  AnyrtAny locked = ((FunctionHandle *)self)->locked;
  anyrt_retain(locked.as.object);
  PyObject *instance = box(locked);  // a native object has one Python object at a time
  if (!instance) return NULL;
  PyObject *result;
  Py_BEGIN_CRITICAL_SECTION(instance);
  result = call_function(self, args, flagged_count, names);
  Py_END_CRITICAL_SECTION();
  Py_DECREF(instance);
  return result;
}

void function_lock_on_call(PyObject *self, AnyrtAny object) {
  FunctionHandle *handle = (FunctionHandle *)self;
  handle->locked = object;
  handle->vectorcall = call_locked;
}

#else

// Many functions are looked up only to be passed on, so the callee waits for the first call.
static PyObject *call_first(PyObject *self, PyObject *const *args, size_t flagged_count,
                            PyObject *names) {
  function_callee(self);
  return call_function(self, args, flagged_count, names);
}

static void prepare_handle(FunctionHandle *handle) { handle->vectorcall = call_first; }

void function_lock_on_call(PyObject *Py_UNUSED(self), AnyrtAny Py_UNUSED(object)) {}

#endif

PyObject *function_handle_new(AnyrtAny value) {
  FunctionHandle *handle = (FunctionHandle *)handle_new(hooks.function, value);
  if (handle) prepare_handle(handle);
  return (PyObject *)handle;
}

// Takes keyword-only arguments by position too, as native callers pass them.
static PyObject *call_in_order(PyObject *self, PyObject *const *args, Py_ssize_t count) {
  return callee_call_fully(function_callee(self), args, count);
}

static PyObject *get_callable(PyObject *self, void *Py_UNUSED(closure)) {
  PyObject *callable = function_callable(((Handle *)self)->value.as.function);
  return Py_NewRef(callable ? callable : Py_None);
}

// clang-format off
PyTypeObject FunctionType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "pyruntime._native.Function",
    .tp_base = &HandleType,
    .tp_basicsize = sizeof(FunctionHandle),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL |
                Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_vectorcall_offset = offsetof(FunctionHandle, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_getset = (PyGetSetDef[]){{"_callable", get_callable}, {0}},
    .tp_methods = (PyMethodDef[]){{"_call_in_order", FASTCALL(call_in_order)}, {0}},
};
// clang-format on
