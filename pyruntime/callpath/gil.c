// Getting into Python from native code. Python ends a thread that asks for the GIL during shutdown,
// in the middle of whatever it was doing; so at exit the door is closed, and such threads get
// errors.
#include "callpath.h"

#include <pthread.h>
#include <unistd.h>

static int visitors;
static _Thread_local int own_visits;  // among those
static bool closed;

// Making a thread state takes one of Python's locks without the GIL. A fork at that moment would
// leave the lock held in the child, so the two exclude each other. It is recursive because a
// handler of forks may switch to a greenlet that forks too.
static pthread_mutex_t door = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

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
  own_visits++;
  gil->state = PyGILState_Ensure();
  return true;
}

void gil_give(const Gil *gil) {
  if (gil->newcomer) {
    PyThreadState_Clear(PyThreadState_Get());
    PyThreadState_DeleteCurrent();
  } else {
    PyGILState_Release(gil->state);
  }
  own_visits--;
  __atomic_fetch_sub(&visitors, 1, __ATOMIC_SEQ_CST);
}

void gil_park(void) {
  while (!Py_IsInitialized()) pause();
}

// For a plugin's tear-down, which may wait for a thread of its own that is calling Python.
static void run_without_gil(void (*code)(void)) {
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
  GIL_VISIT(gil);
  if (!gil_enter(&gil)) return;  // the process is ending anyway
  // The object's finalizer may make calls of its own, while an error is on its way to a caller.
  bool may_be_last = FREE_THREADED || Py_REFCNT(object) == 1;
  AnyrtError *pending = may_be_last && this_thread.error ? anyrt_error_fetch() : NULL;
  Py_DECREF(object);
  if (pending) {
    anyrt_release(anyrt_error_fetch());
    this_thread.error = pending;
  }
  gil_leave(&gil);
}

static int check_signals(void) {
  GIL_VISIT(gil);
  if (!gil_enter(&gil)) return 0;
  int status = PyErr_CheckSignals() ? raise_python_error() : 0;
  gil_leave(&gil);
  return status;
}

// Only the main thread runs signal handlers, so only its runs stop to ask.
static int poll_this_thread(void *Py_UNUSED(unused)) {
  bridge.set_poll(check_signals);
  return 0;
}

// The main thread makes the pending call. Its id cannot be asked for, as gevent replaces that.
int gil_init(void) {
  bridge.set_run_finder(run_find_hidden);
  bridge.set_tear_down_runner(run_without_gil);
  return Py_AddPendingCall(poll_this_thread, NULL);
}

// The thread that forked is now the main one, and the others are gone.
PyObject *gil_resume_in_child(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  door = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  __atomic_store_n(&visitors, own_visits, __ATOMIC_SEQ_CST);
  poll_this_thread(NULL);
  Py_RETURN_NONE;
}
