// The call path: what would cost microseconds in Python. Common values are converted here, and all
// others by hooks in pyruntime._convert. Unless noted, a failure sets a Python exception.
#ifndef PYRUNTIME_CALLPATH_H_
#define PYRUNTIME_CALLPATH_H_

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "base/error.h"
#include "bridge/bridge.h"
#include "call/field.h"
#include "call/function.h"
#include "call/instance.h"
#include "entry.h"
#include "free_threading.h"
#include "gil_held.h"
#include "value/bytes.h"
#include "value/opaque.h"
#include "value/value.h"

// Known to be in this library, so that they are reached with no indirection.
#pragma GCC visibility push(hidden)

#define bridge anyrt_private_bridge

// The function and the flags of a PyMethodDef.
#define FASTCALL(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL

// A Python object that owns a value. The classes that users see derive from it.
typedef struct Handle {
  PyObject ob_base;
  AnyrtAny value;
  PyObject *weak_references;
} Handle;

// A Python object that owns an object of a C plugin's class. Its value is None until __init__ has
// run, and once the collector has destroyed the object. The fields change only in a critical
// section of the instance.
typedef struct Instance {
  Handle base;
  bool quick;          // destroying the object never waits
  bool pinned;         // see collector.c
  uint32_t calls;      // under way with it as an argument; counted only if the collector tracks it
  PyObject *replaced;  // NULL, or a list of what its fields held earlier in those calls
} Instance;

extern PyTypeObject HandleType, FunctionType, TensorType, ArrayType, ArrayIteratorType;
extern PyTypeObject ModuleType, MethodType;
extern PyTypeObject *instance_type;  // the base of all plugins' classes

// What pyruntime._convert has handed over.
extern struct Hooks {
  PyTypeObject *function, *tensor, *array, *shape;
  PyObject *simplify;       // any object -> one that can be packed
  PyObject *revive;         // a plain Handle -> what users should see
  PyObject *error_classes;  // a dict by kind
  PyObject *make_error;     // (kind, message, context) -> an exception
  PyObject *add_notes;      // (exception, text)
  PyObject *memory_owner;   // a Tensor -> the one that its views should hold
  PyObject *make_class;     // a type index -> the class that it has published
  PyObject *enum_members;   // (key, Map of members) -> a dict by value, which lasts for good
  PyObject *address_in;     // a pointer of ctypes or cffi -> an int; anything else -> None
} hooks;

// Interned, for the attributes that are looked up often.
extern PyObject *init_name, *exchange_api_name;

// What the caller of pack() must do with the value afterwards.
typedef enum Packed {
  PACK_FAILED = -1,
  BORROWED,
  OWNED,
  REUSED_TENSOR,
  REUSED_FUNCTION,
  REUSED_TORCH_TENSOR = 4,  // a bit of its own
  TRACKED_INSTANCE = 8,
  HOLDS_POINTERS = 16,  // owned; and its span has the pointers' owners, for pointers_drop_owners
} Packed;

// values.c. A borrowed value lasts as long as `object` and `span`.
Packed pack_slowly(PyObject *object, AnyrtAny *out, AnyrtSpan *span);
int pack_owned(PyObject *object, AnyrtAny *out);
int pack_owned_as(PyObject *object, const Node *type, AnyrtAny *out);  // see pack_as
// `type`, which may be NULL, guides the packing of a list's, a tuple's or a dict's items.
Packed pack_container(PyObject *object, const Node *type, AnyrtAny *out);
Packed pack_through_hook(PyObject *object, AnyrtAny *out);
int wrap_opaquely(PyObject *object, AnyrtObject **out);  // sets a native error
PyObject *box_slowly(AnyrtAny value);
PyObject *box_copy(const AnyrtAny *value);

// strings.c
#define LONG_STRING 256  // from here on, holding Python's object costs less than reading the text
Packed pack_string(PyObject *object, AnyrtAny *out);
Packed pack_long_bytes(PyObject *object, AnyrtAny *out);
PyObject *box_string(AnyrtAny value);  // takes a string or bytes of any form
PyObject *box_string_copy(const AnyrtAny *value);
PyObject *decode(AnyrtSpan text);
HostString *allocate_python_bytes(size_t capacity);
void strings_drop_orphans(void);
extern struct Orphan *string_orphans;  // any thread may add to them

// guided.c: conversions that depend on the declared type.
Packed pack_guided(PyObject *object, const Node *type, AnyrtAny *out, AnyrtSpan *span);
PyObject *box_guided(const Node *type, AnyrtAny value);  // takes `value`

// pointers.c. `type` is a pointer, or a union with one.
Packed pack_pointer(PyObject *object, const Node *type, AnyrtAny *out, AnyrtSpan *span);
// pack_container, for a type that may have pointers in it.
Packed pack_keeping_owners(PyObject *object, const Node *type, AnyrtAny *out, AnyrtSpan *span);
static inline void pointers_drop_owners(const AnyrtSpan *span) {
  Py_DECREF((PyObject *)span->data);
}

// instance.c
Packed pack_instance(PyObject *object, AnyrtAny *out);
void instance_put_back(PyObject *object);  // for TRACKED_INSTANCE; leaves the reference alone
PyObject *box_instance(AnyrtAny value);    // takes `value`
int instance_fill(PyObject *object, AnyrtAny value);  // likewise
void instance_empty(Instance *instance);
// A new reference to the object's Python object; NULL if it has none, or that is being freed.
PyObject *instance_find(const AnyrtObject *object);
Instance *instance_find_pinned(const AnyrtObject *object);  // borrowed; NULL unless it is pinned
void instance_dealloc_untracked(PyObject *object);
void instance_dealloc_tracked(PyObject *object);
PyObject *instance_new(PyTypeObject *type, PyObject *args, PyObject *keywords);
PyObject *raise_empty_instance(PyObject *object);

// An instance's value, which another thread may be filling in: see adopt() in instance.c.
static inline AnyrtAny instance_value(PyObject *object) {
  const AnyrtAny *value = &((Handle *)object)->value;
  if (FREE_THREADED && shared_load(&value->type) == ANYRT_NONE) return anyrt_any_none();
  return any_read(value);
}

// classes.c
PyTypeObject *class_for(int32_t type, bool *quick);  // a new reference; `quick` is an Instance's
PyObject *class_make_base(PyObject *module, PyObject *base);
PyObject *class_make(PyObject *module, PyObject *args);
PyObject *class_publish(PyObject *module, PyObject *args);
PyObject *class_published(PyObject *module, PyObject *type);
PyObject *class_add_plainly(PyObject *module, PyObject *args);
PyObject *class_fill_blank(PyObject *module, PyObject *args);

// collector.c
void instance_update_pin(Instance *instance);
// The pinned objects that an instance alone holds: in `field`, or in any if that is NULL. Call the
// first before dropping them, and give its list, unless that is NULL, to the second afterwards.
// For the first, the instance must be locked or out of other threads' reach.
PyObject *pins_find(const Instance *instance, const Field *field);
void pins_update(PyObject *pins);
int instance_traverse(PyObject *object, visitproc visit, void *arg);
int instance_clear(PyObject *object);
void instance_finalize(PyObject *object);

// method.c
PyObject *method_new(PyObject *module, PyObject *args);
PyObject *construct(PyObject *class, PyObject *const *args, size_t flagged_count, PyObject *names);

// builtin.c
int builtin_init(void);
PyObject *builtin_new(PyObject *module, PyObject *args);
Handle *builtin_function(PyObject *builtin);  // borrowed; NULL unless it is one of ours

// handle.c. Takes `value`.
PyObject *handle_new(PyTypeObject *type, AnyrtAny value);

// function.c
PyObject *function_handle_new(AnyrtAny value);

// callback.c
PyObject *function_callable(const AnyrtFunction *function);  // borrowed; NULL unless it has one
bool is_anonymous(const AnyrtFunction *function);            // made by pack_callable
Packed pack_callable(PyObject *callable, AnyrtAny *out);

// Most callees do not keep a callback, so its wrapper is used again. The GIL guards this one, which
// holds no callable; it may be NULL. On a free-threaded Python it always is, and each wrapper comes
// from its thread's pool.
extern Function *free_callback;

static inline AnyrtFunction *callback_reuse(PyObject *callable) {
  Function *wrapper = free_callback;
  free_callback = NULL;
  wrapper->spec.context = Py_NewRef(callable);
  return &wrapper->base;
}

static inline void callback_put_back(AnyrtFunction *wrapper) {
  if (unlikely(FREE_THREADED || free_callback || !is_sole_owner(wrapper))) {
    anyrt_release(wrapper);
    return;
  }
  free_callback = (Function *)wrapper;
  Py_DECREF(free_callback->spec.context);
}

// tensor_in.c. Returns false if `object` is not of a kind that is converted there.
bool pack_tensor(PyObject *object, AnyrtAny *out, Packed *packed);
Packed pack_ndarray(PyObject *object, AnyrtAny *out);
Packed pack_memoryview(PyObject *view, AnyrtAny *out);  // as a vector of uint8
PyObject *tensor_retyped(PyObject *module, PyObject *args);
PyObject *tensor_from_capsule(PyObject *module, PyObject *args);
PyObject *tensor_watched(PyObject *module, PyObject *pair);
int tensor_settle(AnyrtTensor *reused);  // for a reused header that will outlive the call
void tensor_put_back(AnyrtTensor *tensor);
extern PyTypeObject *ndarray_type, *torch_type;  // NULL until each has been seen; use shared_load
extern int free_tensor_count;

// torch.c. The context of a tensor with TENSOR_WATCHED is a torch tensor, or a tuple of one and of
// something that keeps its memory alive.
extern int torch_pair_count;  // of such tuples; any thread may lower it
bool torch_notice(PyObject *module, PyObject *class, PyObject *example);  // sets no exception
bool torch_may_be_negated(PyObject *tensor);                              // likewise
bool function_may_write(const FunctionSpec *spec);
// Makes a call through `call`, and tells torch of what it wrote. Sets a native error.
typedef int (*NativeCall)(PyObject *self, const AnyrtAny *args, int32_t count, AnyrtAny *result);
int torch_watch_call(NativeCall call, PyObject *self, const AnyrtAny *args, int32_t count,
                     AnyrtAny *result);

// numpy.c. Views a tensor, which `owner` holds. `dtype` is NULL for the tensor's own.
PyObject *numpy_view(PyObject *owner, const AnyrtTensor *tensor, PyObject *dtype);

// errors.c
PyObject *raise_native_error(void);  // moves the thread's error to Python; returns NULL
int raise_python_error(void);        // the reverse; returns -1
int error_from_exception(PyObject *exception, AnyrtError **out);  // sets a native error
PyObject *exception_from_error(const AnyrtError *error);

// raise_native_error, for the functions that pack.
static inline Packed pack_failure(void) {
  raise_native_error();
  return PACK_FAILED;
}

// runs.c. Hides the thread's run while Python code runs, for that code may switch stacks.
typedef struct HiddenRun {
  _PyErr_StackItem marks[2];
  _PyErr_StackItem *behind;  // the item that the marks follow
  struct Run *run;           // NULL if there was none to hide
} HiddenRun;

void run_hide(HiddenRun *hidden);
void run_reveal(const HiddenRun *hidden);
struct Run *run_find_hidden(void);

// gil.c. Any thread may visit Python; but not once the interpreter is shutting down.
typedef struct Gil {
  bool inside;           // between gil_enter and gil_leave
  bool taken, newcomer;  // a newcomer has a thread state for this visit only
  PyGILState_STATE state;
  HiddenRun hidden;
} Gil;

bool gil_take(Gil *gil);
void gil_give(const Gil *gil);
void gil_park(void);
PyObject *gil_pause(PyObject *module, PyObject *unused);
PyObject *gil_resume(PyObject *module, PyObject *unused);
PyObject *gil_close(PyObject *module, PyObject *unused);
PyObject *gil_resume_in_child(PyObject *module, PyObject *unused);
int gil_init(void);

// Packs an int of one digit, or returns false.
ALWAYS_INLINE bool pack_small_int(PyObject *object, AnyrtAny *out) {
  const PyLongObject *number = (const PyLongObject *)object;
#if PY_VERSION_HEX >= 0x030C0000
  if (unlikely(!PyUnstable_Long_IsCompact(number))) return false;
  *out = anyrt_any_int(PyUnstable_Long_CompactValue(number));
#else
  Py_ssize_t sign = Py_SIZE(object);  // its size in digits too
  if (unlikely((size_t)(sign + 1) > 2)) return false;
  // Before 3.11, a zero has no digit to read.
  *out = anyrt_any_int(PY_MINOR_VERSION >= 11 || sign ? sign * (int64_t)number->ob_digit[0] : 0);
#endif
  return true;
}

// Likewise for a float too.
static inline bool pack_number(PyObject *object, AnyrtAny *out) {
  if (PyLong_CheckExact(object)) return pack_small_int(object, out);
  if (PyFloat_CheckExact(object)) *out = anyrt_any_float(PyFloat_AS_DOUBLE(object));
  return PyFloat_CheckExact(object);
}

// A str's text, if it is short and of ASCII with no NUL; otherwise NULL.
ALWAYS_INLINE const char *short_ascii_text(PyObject *string) {
  size_t size = (size_t)PyUnicode_GET_LENGTH(string);
  if (!PyUnicode_IS_COMPACT_ASCII(string) || size >= LONG_STRING) return NULL;
  const char *text = (const char *)((PyASCIIObject *)string + 1);
  return strlen(text) == size ? text : NULL;
}

// Whether it is an object of a plugin's very class, with no field that the collector must see.
static inline bool is_untracked_instance(PyObject *object) {
  return Py_TYPE(object)->tp_dealloc == instance_dealloc_untracked;
}

static inline bool is_instance(PyObject *object) {
  return is_untracked_instance(object) || PyObject_TypeCheck(object, instance_type);
}

static inline Packed pack(PyObject *object, AnyrtAny *out, AnyrtSpan *span) {
  if (Py_IS_TYPE(object, shared_load(&ndarray_type))) return pack_ndarray(object, out);
  if (PyUnicode_CheckExact(object)) return pack_string(object, out);
  if (PyFunction_Check(object)) return pack_callable(object, out);
  if (!Py_IS_TYPE(object, hooks.tensor)) {
    return pack_number(object, out) ? BORROWED : pack_slowly(object, out, span);
  }
  *out = anyrt_any_of(ANYRT_TENSOR, ((Handle *)object)->value.as.i);
  return BORROWED;
}

// `type` is the declared one, or NULL.
static inline Packed pack_as(PyObject *object, const Node *type, AnyrtAny *out, AnyrtSpan *span) {
  bool guides = type && (type->flags & NODE_GUIDES_PACKING);
  return unlikely(guides) ? pack_guided(object, type, out, span) : pack(object, out, span);
}

// anyrt_release, with one call fewer for an object that has just been made.
static inline void release_quickly(AnyrtObject *object) {
  if (likely(object_is_ours(object) && is_sole_owner(object))) {
    object_delete(object, DELETE_CONTENTS | DELETE_STORAGE);
  } else {
    anyrt_release(object);
  }
}

// Python has one object for each small int. Having them here saves a call.
#define SMALL_INTS 257
extern PyObject *small_ints[SMALL_INTS];

static inline PyObject *box_int(int64_t i) {
  return (uint64_t)i < SMALL_INTS ? Py_NewRef(small_ints[i]) : PyLong_FromLongLong(i);
}

// Takes `value`, which must be owned.
static inline PyObject *box(AnyrtAny value) {
  if (value.type == ANYRT_INT) return box_int(value.as.i);
  if (value.type == ANYRT_NONE) Py_RETURN_NONE;
  if (value.type == ANYRT_FLOAT) return PyFloat_FromDouble(value.as.f);
  return any_is_instance(&value) ? box_instance(value) : box_slowly(value);
}

static inline void retake_gil(PyThreadState *state) {
  PyEval_RestoreThread(state);
  if (unlikely(__atomic_load_n(&string_orphans, __ATOMIC_RELAXED))) strings_drop_orphans();
}

// Drops a handle's reference. If a destructor `may_wait`, it runs without the GIL.
ALWAYS_INLINE void handle_release(AnyrtObject *object, bool may_wait) {
  PyObject *type = NULL, *exception = NULL, *traceback = NULL;
  if (unlikely(PyErr_Occurred())) PyErr_Fetch(&type, &exception, &traceback);
  PyThreadState *state = may_wait ? PyEval_SaveThread() : NULL;
  release_quickly(object);
  if (state) retake_gil(state);
  if (type) PyErr_Restore(type, exception, traceback);
}

// The Gil must be declared with GIL_VISIT.
ALWAYS_INLINE bool gil_enter(Gil *gil) {
  gil->inside = true;
  gil->taken = !gil_is_held();
  gil->newcomer = gil->taken && !PyGILState_GetThisThreadState();
  if (gil->taken && !gil_take(gil)) {
    gil->inside = false;
    return false;
  }
  gil->hidden.run = this_thread.run;
  if (gil->hidden.run) run_hide(&gil->hidden);
  return true;
}

ALWAYS_INLINE void gil_leave(Gil *gil) {
  if (gil->hidden.run) run_reveal(&gil->hidden);
  if (gil->taken) gil_give(gil);
  gil->inside = false;
}

// Python ends a daemon thread at exit by unwinding its stack, which aborts the process in a C++
// destructor. So the unwinding stops here. A thread of native code's own goes on to its end, since
// that code may be waiting for it.
ALWAYS_INLINE void gil_stop_unwinding(const Gil *gil) {
  if (unlikely(gil->inside) && !gil->newcomer) gil_park();
}

#define GIL_VISIT(name) Gil name __attribute__((cleanup(gil_stop_unwinding)))

#pragma GCC visibility pop

#endif
