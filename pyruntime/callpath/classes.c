// The Python class for each class of a C plugin. _declared/classes.py gives it its attributes.
#include <anyrt/plugin.h>

#include "callpath.h"
#include "value/class.h"

PyTypeObject *instance_type;

// By type index. A class with a constructor holds its plugin, so the references are weak.
//
// Readers take no lock. On a free-threaded Python, a class and its weak reference are freed only by
// the collector, which cannot run while a reader is at work; and an outgrown table is never freed.
static struct Published {
  PyWeakReference *class;
  bool quick;
} *published;
static size_t published_count;

// Borrowed, or NULL.
static PyObject *find_published(int32_t type) {
  if ((size_t)type >= shared_load(&published_count)) return NULL;
  const PyWeakReference *weak = shared_load(&shared_load(&published)[type].class);
  return weak && weak->wr_object != Py_None && Py_REFCNT(weak->wr_object) ? weak->wr_object : NULL;
}

PyTypeObject *class_for(int32_t type, bool *quick) {
  PyObject *class = Py_XNewRef(find_published(type));
  if (unlikely(!class)) class = PyObject_CallFunction(hooks.make_class, "i", type);
  if (class) *quick = shared_load(&published)[type].quick;
  return (PyTypeObject *)class;
}

// (type index): its class, or None.
PyObject *class_published(PyObject *Py_UNUSED(module), PyObject *type) {
  PyObject *class = find_published((int32_t)PyLong_AsLong(type));
  return PyErr_Occurred() ? NULL : Py_NewRef(class ? class : Py_None);
}

static bool make_room(int32_t type) {
  if ((size_t)type < published_count) return true;
  size_t count = 2 * (size_t)type;
  struct Published *outgrown = published;
  struct Published *grown = PyMem_Calloc(count, sizeof *grown);
  if (!grown) return false;
  if (outgrown) memcpy(grown, outgrown, published_count * sizeof *grown);
  shared_store(&published, grown);
  shared_store(&published_count, count);
  if (!FREE_THREADED) PyMem_Free(outgrown);
  return true;
}

static PyObject *publish(int32_t type, PyObject *weak) {
  if (!make_room(type)) return PyErr_NoMemory();
  if (!find_published(type)) {
    PyWeakReference *dead = published[type].class;
    if (!dead) published[type].quick = bridge.class_at(type)->quick;
    shared_store(&published[type].class, (PyWeakReference *)Py_NewRef(weak));
    Py_XDECREF(dead);
  }
  return Py_NewRef(find_published(type));
}

// (type index, class): that class, or the one that another thread published first.
PyObject *class_publish(PyObject *Py_UNUSED(module), PyObject *args) {
  int type;
  PyObject *class;
  if (!PyArg_ParseTuple(args, "iO", &type, &class)) return NULL;
  PyObject *weak = PyWeakref_NewRef(class, NULL);
  if (!weak) return NULL;
  defer_counting(weak);
  PyObject *winner;
  Py_BEGIN_CRITICAL_SECTION(instance_type);  // any object that all publishers share would do
  winner = publish(type, weak);
  Py_END_CRITICAL_SECTION();
  Py_DECREF(weak);
  return winner;
}

static int refuse_init(PyObject *self, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(keywords)) {
  PyErr_Format(PyExc_TypeError, "cannot create a %s: its plugin declares no ANYRT_INIT for it",
               Py_TYPE(self)->tp_name);
  return -1;
}

// Without Py_TPFLAGS_HAVE_GC among `flags`, instances are smaller and quicker to make. Those of a
// subclass are tracked in any case, so every class needs the collector's functions.
static PyObject *make_type(const char *name, PyObject *base, unsigned flags, PyType_Slot more[5]) {
  bool tracked = flags & Py_TPFLAGS_HAVE_GC;
  PyType_Slot slots[] = {
      {Py_tp_dealloc, tracked ? instance_dealloc_tracked : instance_dealloc_untracked},
      {Py_tp_free, tracked ? PyObject_GC_Del : PyObject_Free},
      {Py_tp_traverse, instance_traverse},
      {Py_tp_clear, instance_clear},
      more[0],
      more[1],
      more[2],
      more[3],
      more[4],
  };
  flags |= Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE;
  return PyType_FromSpecWithBases(&(PyType_Spec){name, sizeof(Instance), 0, flags, slots}, base);
}

// (pyruntime.Object): the class between that and the plugins' classes. It undoes Object's lookup of
// attributes by name, which would keep CPython from specialising calls of methods.
PyObject *class_make_base(PyObject *Py_UNUSED(module), PyObject *base) {
  PyType_Slot slots[5] = {{Py_tp_new, instance_new},
                          {Py_tp_init, refuse_init},
                          {Py_tp_getattro, PyObject_GenericGetAttr},
                          {Py_tp_setattro, PyObject_GenericSetAttr}};
  PyObject *made = make_type("pyruntime._declared.classes.Instance", base, 0, slots);
  instance_type = (PyTypeObject *)Py_XNewRef(made);
  return made;
}

// (type index): a class with no members yet. The caller holds the plugin.
PyObject *class_make(PyObject *Py_UNUSED(module), PyObject *args) {
  int type;
  if (!PyArg_ParseTuple(args, "i", &type)) return NULL;
  const Class *class = bridge.class_at(type);
  PyType_Slot slots[5] = {{0}};
  if (class->held_count) slots[0] = (PyType_Slot){Py_tp_finalize, instance_finalize};
  unsigned flags = class->held_count ? Py_TPFLAGS_HAVE_GC : 0;
  PyObject *made = make_type(class->key.data, (PyObject *)instance_type, flags, slots);
  if (made) ((PyTypeObject *)made)->tp_vectorcall = construct;
  return made;
}

// (class, dict): adds attributes whose special names do not make them protocols.
PyObject *class_add_plainly(PyObject *Py_UNUSED(module), PyObject *args) {
  PyTypeObject *class;
  PyObject *attributes;
  if (!PyArg_ParseTuple(args, "O!O!", &PyType_Type, &class, &PyDict_Type, &attributes)) return NULL;
  int status = PyDict_Update(class->tp_dict, attributes);
  PyType_Modified(class);
  return status == 0 ? Py_NewRef(Py_None) : NULL;
}

// (empty instance, type index): gives it a zeroed object, for __setstate__. The caller holds the
// plugin.
PyObject *class_fill_blank(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *instance;
  int type;
  if (!PyArg_ParseTuple(args, "O!i", instance_type, &instance, &type)) return NULL;
  AnyrtObject *object;
  if (anyrt_object_new(bridge.class_at(type)->definition, &object) != 0) {
    return raise_native_error();
  }
  return instance_fill(instance, anyrt_any_object(object)) == 0 ? Py_NewRef(Py_None) : NULL;
}
