// Calls from Python to native code. Functions, builtins and methods all make theirs through a
// Callee.
//
// There are two paths. The plain one is inline here: it takes arguments that fit as they are,
// and one callback. Any other call goes on to callee.c.
#ifndef PYRUNTIME_CALLEE_H_
#define PYRUNTIME_CALLEE_H_

#include "call/call.h"
#include "callpath.h"

#pragma GCC visibility push(hidden)

#define FEW 8  // arguments that fit on the stack

typedef struct Callee {
  FunctionSpec spec;        // has no body if the function is not ours
  PyObject *handle;         // its Function, borrowed; NULL for a method
  AnyrtObject *code_owner;  // a method's plugin, which the method's object keeps alive
  int32_t count;            // of parameters; -1 if no call can take the plain path
  int32_t most_positional;
  bool quick;
  bool may_write;  // to a tensor
  bool binds_keywords;
  bool guides_boxing;
  bool gives_numbers;  // it is quick, and returns a tuple of ints and floats: several results
  bool is_operator;    // it gives NotImplemented for an operand that does not fit
} Callee;

typedef struct FunctionHandle {
  Handle base;
  vectorcallfunc vectorcall;
  Callee callee;
#ifdef Py_GIL_DISABLED
  const Thread *maker;  // the thread that made the handle
  int calls_by_others;  // see call_and_count
  AnyrtAny locked;      // see function_lock_on_call
#endif
} FunctionHandle;

// The callee of a Function.
const Callee *function_callee(PyObject *self);

// Without a GIL, has each call of a new Function lock `object`, which that function holds. This is
// for a quick method that is bound.
void function_lock_on_call(PyObject *self, AnyrtAny object);

void callee_init(Callee *callee, const FunctionSpec *spec);

// In both, a NULL among `args` stands for that parameter's default. The second gives the native
// result, and returns -1 with a Python exception.
PyObject *callee_call_fully(const Callee *callee, PyObject *const *args, Py_ssize_t count);
int callee_run(const Callee *callee, PyObject *const *args, Py_ssize_t count, AnyrtAny *result);

// Puts a call's arguments in the order of the parameters, and returns how many those are. Returns
// -1, with no exception, for a call that is wrong or unusual.
#define MOST_BOUND 16
Py_ssize_t callee_bind(const Callee *callee, PyObject *const *args, Py_ssize_t count,
                       PyObject *names, PyObject *ordered[MOST_BOUND]);

// Leaves such a call to Python, which words the error.
PyObject *callee_call_in_python(const Callee *callee, PyObject *const *args, Py_ssize_t count,
                                PyObject *names);

PyObject *callee_call_with_keywords(const Callee *callee, PyObject *const *args, Py_ssize_t count,
                                    PyObject *names);

// Packs an argument that fits `type` with no conversion to speak of, or returns false.
ALWAYS_INLINE bool pack_plainly(PyObject *object, const Node *type, AnyrtAny *out,
                                AnyrtSpan *span) {
  PyTypeObject *class = Py_TYPE(object);
  if (likely(class == &PyLong_Type)) {
    if (!pack_small_int(object, out)) return false;
    if (likely(type->exact == ANYRT_INT)) return true;
    if (type->exact != ANYRT_FLOAT || type->kind != NODE_PRIM) return type_fits_plainly(type, out);
    *out = anyrt_any_float((double)out->as.i);
    return true;
  }
  if (type->kind == NODE_TENSOR) {
    if (class != hooks.tensor || __atomic_load_n(&torch_pair_count, __ATOMIC_RELAXED)) return false;
    *out = anyrt_any_of(ANYRT_TENSOR, ((Handle *)object)->value.as.i);
    return type_takes_tensor_plainly(type, out);
  }
  if (class == &PyFloat_Type) {
    *out = anyrt_any_float(PyFloat_AS_DOUBLE(object));
  } else if (is_untracked_instance(object)) {
    *out = instance_value(object);
    return out->type == type->exact && out->type != ANYRT_NONE;
  } else if (class == &PyBytes_Type) {
    *span = (AnyrtSpan){PyBytes_AS_STRING(object), (size_t)PyBytes_GET_SIZE(object)};
    *out = anyrt_any_of(ANYRT_BYTE_SPAN, (intptr_t)span);
  } else if (class == &PyUnicode_Type) {
    const char *text = short_ascii_text(object);
    if (!text) return false;
    *out = anyrt_any_of(ANYRT_C_STRING, (intptr_t)text);
  } else if (class == &PyBool_Type) {
    *out = anyrt_any_bool(object == Py_True);
  } else if (object == Py_None) {
    *out = anyrt_any_none();
  } else {
    return false;
  }
  return type_fits_plainly(type, out);
}

ALWAYS_INLINE PyObject *callee_box(const Callee *callee, const AnyrtAny *result) {
  if (likely(!callee->guides_boxing)) return box(any_read(result));
  return box_guided(callee->spec.signature->result, any_read(result));
}

// Runs a callee that `gives_numbers`. It checks and boxes the result in one pass.
PyObject *callee_run_for_numbers(const Callee *callee, const AnyrtAny *values);

int callee_run_without_gil(const Callee *callee, const AnyrtAny *values, AnyrtAny *result);

// With `has_gaps`, a NULL among `args` stands for that parameter's default.
ALWAYS_INLINE PyObject *callee_call_in_order(const Callee *callee, PyObject *const *args,
                                             Py_ssize_t count, bool has_gaps) {
  if (unlikely(count > callee->count || thread_stack_may_be_low())) {
    return callee_call_fully(callee, args, count);
  }
  AnyrtAny values[FEW], result;
  AnyrtSpan spans[FEW];
  AnyrtFunction *callback = NULL;  // the one thing that may be left to drop
  const Node *parameter = callee->spec.signature->first;
  Py_ssize_t i = 0;
  for (; i < count; i++, parameter = parameter->next) {
    if (has_gaps && !args[i]) {
      values[i] = any_read(&parameter->fallback);
    } else if (unlikely(!pack_plainly(args[i], parameter, &values[i], &spans[i]))) {
      bool is_callback = parameter->exact == ANYRT_FUNCTION && PyFunction_Check(args[i]);
      if (callback || !is_callback || !free_callback) goto not_plain;
      callback = callback_reuse(args[i]);
      values[i] = anyrt_any_of(ANYRT_FUNCTION, (intptr_t)callback);
    }
  }
  for (; parameter; i++, parameter = parameter->next) {
    if (unlikely(!(parameter->flags & NODE_DEFAULT))) goto not_plain;
    values[i] = any_read(&parameter->fallback);
  }
  if (unlikely(callee->gives_numbers) && !callback) return callee_run_for_numbers(callee, values);
  int status = likely(callee->quick) ? call_run(&callee->spec, values, (int32_t)i, NULL, &result)
                                     : callee_run_without_gil(callee, values, &result);
  if (callback) callback_put_back(callback);  // the caller holds the callable, so no code runs
  return likely(status == 0) ? callee_box(callee, &result) : raise_native_error();

not_plain:
  if (callback) callback_put_back(callback);
  return callee_call_fully(callee, args, count);
}

// The arguments are those of a vectorcall.
ALWAYS_INLINE PyObject *callee_call(const Callee *callee, PyObject *const *args, Py_ssize_t count,
                                    PyObject *names) {
  if (unlikely(names || count > callee->most_positional)) {
    return callee_call_with_keywords(callee, args, count, names);
  }
  return callee_call_in_order(callee, args, count, false);
}

#pragma GCC visibility pop

#endif
