// Getting into Python from native code. Python ends a thread that asks for the GIL during shutdown,
// in the middle of whatever it was doing; so at exit the door is closed, and such threads get
// errors.
#include "callpath.h"

#include <pthread.h>
#include <unistd.h>

static int visitors;
static bool closed;

// Making a thread state takes one of Python's locks without the GIL. A fork at that moment would
// leave the lock held in the child, so the two exclude each other.
static pthread_mutex_t door = PTHREAD_MUTEX_INITIALIZER;

PyObject *gil_pause(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  PyThreadState *state = PyEval_SaveThread();
  pthread_mutex_lock(&door);
  PyEval_RestoreThread(state);
  Py_RETURN_NONE;
}

PyObject *gil_resume(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  pthread_mutex_unlock(&door);
  Py_RETURN_NONE;
}

bool gil_take(Gil *gil) {
  __atomic_fetch_add(&visitors, 1, __ATOMIC_SEQ_CST);
  gil->newcomer = !PyGILState_GetThisThreadState();
  // One of Python's own threads goes on for as long as Python lets any.
  if (__atomic_load_n(&closed, __ATOMIC_SEQ_CST) && (gil->newcomer || !Py_IsInitialized())) {
    __atomic_fetch_sub(&visitors, 1, __ATOMIC_SEQ_CST);
    return false;
  }
  if (gil->newcomer) {
    pthread_mutex_lock(&door);
    PyThreadState_New(PyInterpreterState_Main());
    pthread_mutex_unlock(&door);
  }
  gil->state = PyGILState_Ensure();
  return true;
}

void gil_give(Gil gil) {
  if (gil.newcomer) {
    PyThreadState_Clear(PyThreadState_Get());
    PyThreadState_DeleteCurrent();
  } else {
    PyGILState_Release(gil.state);
  }
  __atomic_fetch_sub(&visitors, 1, __ATOMIC_SEQ_CST);
}

// For a plugin's tear-down, which may wait for a thread of its own that is calling Python.
void gil_run_without(void (*code)(void)) {
  if (!gil_is_held()) {
    code();
    return;
  }
  PyObject *type, *exception, *traceback;
  PyErr_Fetch(&type, &exception, &traceback);
  PyThreadState *state = PyEval_SaveThread();
  code();
  PyEval_RestoreThread(state);
  PyErr_Restore(type, exception, traceback);
}

// Gives the callbacks that are under way up to a second to finish.
PyObject *gil_close(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  __atomic_store_n(&closed, true, __ATOMIC_SEQ_CST);
  PyThreadState *state = PyEval_SaveThread();
  for (int i = 0; i < 1000 && __atomic_load_n(&visitors, __ATOMIC_SEQ_CST) > 0; i++) usleep(1000);
  PyEval_RestoreThread(state);
  Py_RETURN_NONE;
}

void release_python(void *object) {
  Gil gil;
  if (!gil_enter(&gil)) return;  // the process is ending anyway
  Py_DECREF(object);
  gil_leave(gil);
}

static int check_signals(void) {
  Gil gil;
  if (!gil_enter(&gil)) return 0;
  int status = PyErr_CheckSignals() ? raise_python_error() : 0;
  gil_leave(gil);
  return status;
}

// Only the main thread runs signal handlers, so only its runs stop to ask. In a forked child, the
// thread that forked is the main one, and the visitors are gone.
PyObject *gil_adopt_main_thread(PyObject *Py_UNUSED(module), PyObject *ident) {
  unsigned long thread = PyLong_AsUnsignedLong(ident);
  if (PyErr_Occurred()) return NULL;
  __atomic_store_n(&visitors, 0, __ATOMIC_SEQ_CST);
  bridge.set_poll(check_signals, thread);
  Py_RETURN_NONE;
}
