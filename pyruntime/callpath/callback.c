// Calls from native code to Python callables.
#include "callee.h"

static const char anonymous[] = "<Python callable>";

static inline PyObject *box_borrowed(const AnyrtAny *value) {
  return likely(value->type == ANYRT_INT) ? box_int(value->as.i) : box_copy(value);
}

// A Python function never fails without an exception, so PyObject_Vectorcall's check is spared.
ALWAYS_INLINE PyObject *call_object(PyObject *callable, PyObject *const *objects, size_t count) {
  if (likely(PyFunction_Check(callable))) {
    return ((PyFunctionObject *)callable)->vectorcall(callable, objects, count, NULL);
  }
  return PyObject_Vectorcall(callable, objects, count, NULL);
}

ALWAYS_INLINE int call_holding_gil(PyObject *callable, const AnyrtAny *args, int32_t count,
                                   AnyrtAny *result) {
  PyObject *few[FEW];
  PyObject **objects = count <= FEW ? few : PyMem_Malloc((size_t)count * sizeof(PyObject *));
  if (!objects) {
    PyErr_NoMemory();
    return raise_python_error();
  }
  int32_t done = 0;
  for (; done < count; done++) {
    objects[done] = box_borrowed(&args[done]);
    if (!objects[done]) break;
  }
  PyObject *returned = NULL;
  if (done == count) returned = call_object(callable, objects, (size_t)count);
  bool packed = returned && (pack_number(returned, result) || pack_owned(returned, result) == 0);
  int status = packed ? 0 : raise_python_error();
  Py_XDECREF(returned);
  while (done) Py_DECREF(objects[--done]);
  if (objects != few) PyMem_Free(objects);
  return status;
}

static int call_on_owned(void *callable, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  return call_holding_gil(callable, args, count, result);
}

// Python could keep a bare DLTensor beyond the call, so it gets a shadow.
static NEVER_INLINE int call_with_shadows(PyObject *callable, const AnyrtAny *args, int32_t count,
                                          AnyrtAny *result) {
  FunctionSpec spec = {call_on_owned, callable, .name = anonymous};
  return bridge.call_with_owned_tensors(&spec, args, count, result);
}

static NEVER_INLINE int call_from_anywhere(void *callable, const AnyrtAny *args, int32_t count,
                                           AnyrtAny *result) {
  GIL_VISIT(gil);
  if (unlikely(!gil_enter(&gil))) {
    return anyrt_raise("RuntimeError", "a Python function was called after Python had shut down");
  }
  bool bare = false;
  for (int32_t i = 0; i < count; i++) bare |= args[i].type == ANYRT_DLTENSOR;
  int status = unlikely(bare) ? call_with_shadows(callable, args, count, result)
                              : call_holding_gil(callable, args, count, result);
  gil_leave(&gil);
  return status;
}

// The commonest callback has one argument, and comes from a quick function.
static int call_python(void *callable, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  if (count != 1 || args->type == ANYRT_DLTENSOR || this_thread.run || !gil_is_held()) {
    return call_from_anywhere(callable, args, count, result);
  }
  GIL_VISIT(gil);
  gil.inside = true;
  gil.newcomer = false;
  int status = call_holding_gil(callable, args, 1, result);
  gil.inside = false;
  return status;
}

const AnyrtBody python_body = call_python;

PyObject *function_callable(const AnyrtFunction *function) {
  return function_of(function) && function_of(function)->spec.body == call_python
             ? function_of(function)->spec.context
             : NULL;
}

bool is_anonymous(const AnyrtFunction *function) {
  return function_callable(function) && function_of(function)->spec.name == anonymous;
}

Function *free_callback;

Packed pack_callable(PyObject *callable, AnyrtAny *out) {
  static const FunctionSpec spec = {call_python, NULL, NULL, ANYRT_QUICK, anonymous, ""};
  AnyrtFunction *wrapper;
  if (free_callback) {
    wrapper = callback_reuse(callable);
  } else {
    if (bridge.function_new(&spec, NULL, &wrapper) != 0) return pack_failure();
    ((Function *)wrapper)->spec.context = Py_NewRef(callable);
    ((Function *)wrapper)->destroy = release_python;
  }
  *out = anyrt_any_of(ANYRT_FUNCTION, (intptr_t)wrapper);
  return REUSED_FUNCTION;
}
