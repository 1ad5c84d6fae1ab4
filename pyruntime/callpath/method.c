// The methods, accessors and constructors of plugins' classes.
#include "callee.h"
#include "loader/module.h"

// Only a constructor holds its plugin. Any other method touches the plugin only after it has seen
// an object of its class, and that object holds it.
typedef struct Method {
  PyObject ob_base;
  vectorcallfunc vectorcall;
  int32_t type;         // of its class
  bool binds_natively;  // to a Function, as in a class that is declared as in release 0.1
  Callee callee;
  const Field *field;  // if it is the setter of a field that owns its value
  PyObject *dict;
  PyObject *weak_references;
} Method;

static NEVER_INLINE PyObject *refuse_self(const Method *method, PyObject *const *args,
                                          Py_ssize_t count) {
  bool is_empty = count && is_instance(args[0]) && ((Handle *)args[0])->value.type == ANYRT_NONE;
  bool constructs = method->callee.handle;
  if (is_empty && !constructs) return raise_empty_instance(args[0]);
  const char *key = bridge.class_at(method->type)->key.data;
  const char *came = count ? Py_TYPE(args[0])->tp_name : "nothing";
  bool is_namesake = count && is_instance(args[0]) &&
                     strcmp(key, anyrt_any_type_key(&((Handle *)args[0])->value)) == 0;
  return PyErr_Format(PyExc_TypeError, "%S: expected a %s as self, got %s%s",
                      PyDict_GetItemString(method->dict, "__qualname__"), key, came,
                      is_namesake ? " that was made by another version of the plugin" : "");
}

ALWAYS_INLINE bool has_self(const Method *method, PyObject *const *args, Py_ssize_t count) {
  return likely(count && is_instance(args[0]) && instance_value(args[0]).type == method->type);
}

static PyObject *call_method(PyObject *self, PyObject *const *args, size_t flagged_count,
                             PyObject *names) {
  const Method *method = (const Method *)self;
  Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
  if (!has_self(method, args, count)) return refuse_self(method, args, count);
  if (!FREE_THREADED || !method->callee.quick) {
    return callee_call(&method->callee, args, count, names);
  }
  // Quick methods count on taking turns, which they would otherwise do at the GIL.
  PyObject *result;
  Py_BEGIN_CRITICAL_SECTION(args[0]);
  result = callee_call(&method->callee, args, count, names);
  Py_END_CRITICAL_SECTION();
  return result;
}

// For an __exit__ that takes no parameters.
static PyObject *call_without_exception(PyObject *self, PyObject *const *args, size_t flagged_count,
                                        PyObject *names) {
  Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
  return call_method(self, args, count == 4 && !names ? 1 : (size_t)count, names);
}

static int keep_old_value(Instance *instance, const Field *field) {
  if (!instance->replaced) instance->replaced = PyList_New(0);
  if (!instance->replaced) return -1;
  AnyrtAny old = field_peek(field, instance->base.value.as.object);
  if (old.type >= ANYRT_OBJECT) anyrt_retain(old.as.object);
  PyObject *handle = handle_new(&HandleType, old);
  int status = handle ? PyList_Append(instance->replaced, handle) : -1;
  Py_XDECREF(handle);
  return status;
}

// The body of a setter whose field owns its value; `context` is the setter's Export.
//
// A method that is running may be using what the field holds, such as the very callback that now
// replaces itself. So the old value is kept until the object's calls have ended. This cannot be
// decided any sooner, since converting the new value may let another thread begin a call.
static int set_owning_field(void *context, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  const Export *setter = context;
  Instance *instance = (Instance *)instance_find(args[0].as.object);
  if (!instance) return setter->spec.body(setter->spec.context, args, count, result);
  int status = 0;
  Py_BEGIN_CRITICAL_SECTION(instance);
  bool is_in_use = instance->calls > 1;  // one call is this one
  if (is_in_use && keep_old_value(instance, setter->field) != 0) status = raise_python_error();
  if (status == 0) status = setter->spec.body(setter->spec.context, args, count, result);
  Py_END_CRITICAL_SECTION();
  Py_DECREF(instance);
  return status;
}

static PyObject *call_owning_setter(PyObject *self, PyObject *const *args, size_t flagged_count,
                                    PyObject *names) {
  const Method *method = (const Method *)self;
  Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
  if (!has_self(method, args, count)) return refuse_self(method, args, count);
  PyObject *pins;
  Py_BEGIN_CRITICAL_SECTION(args[0]);
  pins = pins_find((Instance *)args[0], method->field);
  Py_END_CRITICAL_SECTION();
  PyObject *result = call_method(self, args, flagged_count, names);
  if (pins) pins_update(pins);
  return result;
}

static int run_constructor(const Callee *callee, PyObject *const *args, Py_ssize_t count,
                           PyObject *names, AnyrtAny *result) {
  if (!names && count <= callee->most_positional) return callee_run(callee, args, count, result);
  PyObject *ordered[MOST_BOUND];
  Py_ssize_t bound = callee_bind(callee, args, count, names, ordered);
  if (bound >= 0) return callee_run(callee, ordered, bound, result);
  PyObject *made = callee_call_in_python(callee, args, count, names);
  int status = made ? pack_owned(made, result) : -1;
  Py_XDECREF(made);
  return status;
}

static PyObject *call_init(PyObject *self, PyObject *const *args, size_t flagged_count,
                           PyObject *names) {
  const Method *method = (const Method *)self;
  Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
  PyObject *class = PyDict_GetItemString(method->dict, "__objclass__");
  if (!count || !class || !PyType_Check(class) || !is_instance(args[0]) ||
      !PyObject_TypeCheck(args[0], (PyTypeObject *)class)) {
    return refuse_self(method, args, count);
  }
  AnyrtAny made = anyrt_any_none();  // instance_fill refuses an object that has its value
  bool is_empty = ((Handle *)args[0])->value.type == ANYRT_NONE;
  if (is_empty && run_constructor(&method->callee, args + 1, count - 1, names, &made) != 0) {
    return NULL;
  }
  return instance_fill(args[0], made) == 0 ? Py_NewRef(Py_None) : NULL;
}

// Calls a class the long way round, through __new__ and __init__.
static NEVER_INLINE PyObject *construct_in_steps(PyObject *class, PyObject *const *args,
                                                 Py_ssize_t count, PyObject *names) {
  PyObject *positional = PyTuple_New(count);
  PyObject *keywords = positional ? PyDict_New() : NULL;
  for (Py_ssize_t i = 0; positional && i < count; i++) {
    PyTuple_SET_ITEM(positional, i, Py_NewRef(args[i]));
  }
  for (Py_ssize_t i = 0; keywords && names && i < PyTuple_GET_SIZE(names); i++) {
    if (PyDict_SetItem(keywords, PyTuple_GET_ITEM(names, i), args[count + i]) != 0) {
      Py_CLEAR(keywords);
    }
  }
  PyObject *made = keywords ? PyType_Type.tp_call(class, positional, keywords) : NULL;
  Py_XDECREF(positional);
  Py_XDECREF(keywords);
  return made;
}

PyObject *construct(PyObject *class, PyObject *const *args, size_t flagged_count, PyObject *names) {
  Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
  Method *init = (Method *)type_lookup((PyTypeObject *)class, init_name);
  bool is_unpatched = init && Py_IS_TYPE(init, &MethodType) && init->vectorcall == call_init &&
                      ((PyTypeObject *)class)->tp_new == instance_new;
  if (unlikely(!is_unpatched)) {
    Py_XDECREF(init);
    return construct_in_steps(class, args, count, names);
  }
  PyObject *made = callee_call(&init->callee, args, count, names);
  Py_DECREF(init);
  return made;
}

static vectorcallfunc choose_call(const Export *export) {
  bool owns = export->field && export->field->storage != STORAGE_SCALAR;
  if (export->role == MEMBER_STATIC) return call_init;
  if (export->role == MEMBER_SETTER && owns) return call_owning_setter;
  bool is_exit = strcmp(export->member, "__exit__") == 0;
  return is_exit && export->spec.signature->count == 1 ? call_without_exception : call_method;
}

// (module, the index of an export, whether it is an operator, whether it binds to a Function, its
// attributes). A static method is a plain Function.
PyObject *method_new(PyObject *Py_UNUSED(module), PyObject *args) {
  Handle *handle;
  Py_ssize_t index;
  int is_operator, binds_natively;
  PyObject *dict;
  if (!PyArg_ParseTuple(args, "O!nppO!", &ModuleType, &handle, &index, &is_operator,
                        &binds_natively, &PyDict_Type, &dict)) {
    return NULL;
  }
  AnyrtModule *plugin = handle->value.as.pointer;
  const Export *export = &plugin->exports[index];
  PyObject *function = NULL;
  if (export->role == MEMBER_STATIC) {
    AnyrtFunction *made;
    if (bridge.function_new(&export->spec, &plugin->object, &made) != 0) {
      return raise_native_error();
    }
    function = function_handle_new(anyrt_any_object(made));
    if (!function || strcmp(export->member, "__init__") != 0) return function;
  }
  Method *method = (Method *)PyType_GenericAlloc(&MethodType, 0);
  if (!method) {
    Py_XDECREF(function);
    return NULL;
  }
  method->vectorcall = choose_call(export);
  method->type = export->class->class->type;
  method->dict = Py_NewRef(dict);
  callee_init(&method->callee, &export->spec);
  method->callee.handle = function;
  method->callee.code_owner = &plugin->object;
  method->callee.is_operator = is_operator;
  method->binds_natively = binds_natively;
  if (method->vectorcall == call_owning_setter) {
    method->field = export->field;
    method->callee.spec.body = set_owning_field;
    method->callee.spec.context = (void *)export;
  }
  return (PyObject *)method;
}

static PyObject *method_get(PyObject *self, PyObject *object, PyObject *Py_UNUSED(class)) {
  const Method *method = (const Method *)self;
  if (!object) return Py_NewRef(self);
  if (!method->binds_natively || !has_self(method, &object, 1)) return PyMethod_New(self, object);
  const char *name = method->callee.spec.name + bridge.class_at(method->type)->key.size + 1;
  AnyrtAny bound;
  int status;
  Py_BEGIN_CRITICAL_SECTION(object);  // the bound function is a new owner: see collector.c
  status = anyrt_object_get(((Handle *)object)->value.as.object, name, &bound);
  Py_END_CRITICAL_SECTION();
  PyObject *function = status == 0 ? box(bound) : raise_native_error();
  if (function && method->callee.quick) function_lock_on_call(function, instance_value(object));
  return function;
}

// Working a signature out imports much, so it waits until it is asked for.
static PyObject *get_signature(PyObject *self, void *Py_UNUSED(closure)) {
  return PyObject_CallMethod(self, "_make_signature", NULL);
}

static PyObject *method_reduce(PyObject *self, PyObject *Py_UNUSED(unused)) {
  return PyObject_GetAttrString(self, "__qualname__");  // to be found by that name in its module
}

static PyObject *method_repr(PyObject *self) {
  return PyUnicode_FromFormat("<method %S>",
                              PyDict_GetItemString(((Method *)self)->dict, "__qualname__"));
}

static int method_traverse(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(((Method *)self)->dict);
  Py_VISIT(((Method *)self)->callee.handle);
  return 0;
}

static void method_dealloc(PyObject *self) {
  PyObject_GC_UnTrack(self);
  if (((Method *)self)->weak_references) PyObject_ClearWeakRefs(self);
  Py_XDECREF(((Method *)self)->dict);
  Py_XDECREF(((Method *)self)->callee.handle);
  PyObject_GC_Del(self);
}

// clang-format off
PyTypeObject MethodType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "pyruntime._native.Method",
    .tp_basicsize = sizeof(Method),
    // As a method descriptor, it is called with no bound method being made.
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_vectorcall_offset = offsetof(Method, vectorcall),
    .tp_dictoffset = offsetof(Method, dict),
    .tp_weaklistoffset = offsetof(Method, weak_references),
    .tp_call = PyVectorcall_Call,
    .tp_descr_get = method_get,
    .tp_repr = method_repr,
    .tp_traverse = method_traverse,
    .tp_dealloc = method_dealloc,
    .tp_getset = (PyGetSetDef[]){{"__signature__", get_signature}, {0}},
    .tp_methods = (PyMethodDef[]){{"__reduce__", method_reduce, METH_NOARGS}, {0}},
};
// clang-format on
