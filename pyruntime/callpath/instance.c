// Objects of C plugins' classes. Each has at most one Python object at a time, so `is`, weak
// references and a subclass's attributes survive a trip through native code.
#include "callpath.h"
#include "value/class.h"

#ifdef Py_GIL_DISABLED

#include <pthread.h>

// These guard instance_host, so that no thread follows it to a Python object that has been freed.
// They are not Python's locks: the collector takes them while other threads are stopped, and a
// thread can be stopped just as a PyMutex is handed to it.
static struct {
  _Alignas(ALIGNMENT) pthread_mutex_t mutex;
} host_locks[64] = {[0 ... 63] = {PTHREAD_MUTEX_INITIALIZER}};

static pthread_mutex_t *lock_for(const AnyrtObject *object) {
  return &host_locks[(uintptr_t)object / ALIGNMENT % COUNT_OF(host_locks)].mutex;
}

static void host_lock(const AnyrtObject *object) { pthread_mutex_lock(lock_for(object)); }
static void host_unlock(const AnyrtObject *object) { pthread_mutex_unlock(lock_for(object)); }

#else

static void host_lock(const AnyrtObject *Py_UNUSED(object)) {}
static void host_unlock(const AnyrtObject *Py_UNUSED(object)) {}

#endif

PyObject *raise_empty_instance(PyObject *object) {
  return PyErr_Format(PyExc_TypeError,
                      "this %s has no native object: either a subclass's __init__ did not call "
                      "super().__init__(), or the collector has destroyed it with its cycle",
                      Py_TYPE(object)->tp_name);
}

Packed pack_instance(PyObject *object, AnyrtAny *out) {
  bool is_tracked = !is_untracked_instance(object);
  if (is_tracked) {
    Py_BEGIN_CRITICAL_SECTION(object);
    *out = ((Handle *)object)->value;
    if (out->type != ANYRT_NONE) {
      // With a second reference, the collector keeps off the fields that the call may be changing.
      object_retain(out->as.object);
      ((Instance *)object)->calls++;
    }
    Py_END_CRITICAL_SECTION();
  } else {
    *out = instance_value(object);
  }
  if (out->type == ANYRT_NONE) {
    raise_empty_instance(object);
    return PACK_FAILED;
  }
  return is_tracked ? TRACKED_INSTANCE : BORROWED;
}

void instance_put_back(PyObject *object) {
  Instance *instance = (Instance *)object;
  PyObject *replaced = NULL;
  Py_BEGIN_CRITICAL_SECTION(object);
  instance->calls--;
  if (instance->calls == 0) {
    replaced = instance->replaced;
    instance->replaced = NULL;
  }
  Py_END_CRITICAL_SECTION();
  Py_XDECREF(replaced);
  instance_update_pin(instance);
}

// The caller has the object's host lock. The type is stored last, for instance_value.
static void adopt(Instance *instance, AnyrtAny value, bool quick) {
  instance->quick = quick;
  instance->base.value.as = value.as;
  shared_store(&instance->base.value.type, value.type);
  allow_try_incref((PyObject *)instance);
  *instance_host(value.as.object) = instance;
}

int instance_fill(PyObject *object, AnyrtAny value) {
  Instance *instance = (Instance *)object;
  bool was_empty;
  Py_BEGIN_CRITICAL_SECTION(object);
  was_empty = instance->base.value.type == ANYRT_NONE && value.type != ANYRT_NONE;
  if (was_empty) {
    host_lock(value.as.object);
    adopt(instance, value, bridge.class_at(value.type)->quick);
    host_unlock(value.as.object);
  }
  Py_END_CRITICAL_SECTION();
  if (!was_empty) {
    anyrt_any_release(&value);
    PyErr_Format(PyExc_TypeError, "this %s is already initialized", Py_TYPE(object)->tp_name);
    return -1;
  }
  instance_update_pin(instance);
  return 0;
}

// instance_find, for a caller that has the object's host lock.
static PyObject *find_locked(const AnyrtObject *object) {
  PyObject *host = *instance_host(object);
  return host && try_incref(host) ? host : NULL;
}

PyObject *instance_find(const AnyrtObject *object) {
  host_lock(object);
  PyObject *found = find_locked(object);
  host_unlock(object);
  return found;
}

Instance *instance_find_pinned(const AnyrtObject *object) {
  host_lock(object);
  Instance *instance = *instance_host(object);
  bool is_pinned = instance && shared_load(&instance->pinned);
  host_unlock(object);
  return is_pinned ? instance : NULL;
}

PyObject *instance_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                       PyObject *Py_UNUSED(keywords)) {
  return type->tp_alloc(type, 0);
}

// The memory of untracked instances, for use again. The GIL guards it. On a free-threaded Python
// it stays empty, since Python's allocator has lists for each thread there.
static Instance *free_list[16];
static size_t free_count;

// Returns an empty instance of the class for a type index.
static Instance *allocate_instance(int32_t type, bool *quick) {
  PyTypeObject *class = class_for(type, quick);
  if (!class) return NULL;
  Instance *instance;
  if (PyType_IS_GC(class)) {
    instance = (Instance *)PyType_GenericAlloc(class, 0);
  } else {
    instance = free_count ? free_list[--free_count] : PyObject_Malloc(sizeof *instance);
    if (instance) *instance = (Instance){0};
    PyObject_Init((PyObject *)instance, class);  // which raises MemoryError for NULL
  }
  Py_DECREF(class);
  return instance;
}

PyObject *box_instance(AnyrtAny value) {
  PyObject *found = instance_find(value.as.object);
  bool quick;
  Instance *fresh = found ? NULL : allocate_instance(value.type, &quick);
  if (likely(fresh)) {
    host_lock(value.as.object);
    found = find_locked(value.as.object);  // another thread may have made one meanwhile
    if (likely(!found)) adopt(fresh, value, quick);
    host_unlock(value.as.object);
    if (likely(!found)) return (PyObject *)fresh;
  }
  Py_XDECREF(fresh);
  anyrt_release(value.as.object);
  if (found) instance_update_pin((Instance *)found);
  return found;
}

void instance_empty(Instance *instance) {
  PyObject *pins = PyType_IS_GC(Py_TYPE(instance)) ? pins_find(instance, NULL) : NULL;
  AnyrtAny value = instance->base.value;
  if (value.type == ANYRT_NONE) {
    Py_XDECREF(pins);
    return;
  }
  instance->base.value = anyrt_any_none();
  void **host = instance_host(value.as.object);
  host_lock(value.as.object);
  if (*host == instance) *host = NULL;
  host_unlock(value.as.object);
  handle_release(value.as.object, !instance->quick);
  if (pins) pins_update(pins);
}

void instance_dealloc_untracked(PyObject *object) {
  PyTypeObject *class = Py_TYPE(object);
  if (((Handle *)object)->weak_references) PyObject_ClearWeakRefs(object);
  instance_empty((Instance *)object);
  if (!FREE_THREADED && !PyType_IS_GC(class) && free_count < COUNT_OF(free_list) &&
      POOL_BUDGET > 0) {
    free_list[free_count++] = (Instance *)object;
  } else {
    class->tp_free(object);
  }
  Py_DECREF(class);
}

void instance_dealloc_tracked(PyObject *object) {
  PyObject_GC_UnTrack(object);
  instance_dealloc_untracked(object);
}
