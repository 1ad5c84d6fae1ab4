// Shared with the adapters, which are an extension module of their own.
#ifndef PYRUNTIME_GIL_HELD_H_
#define PYRUNTIME_GIL_HELD_H_

#include <Python.h>
#include <stdbool.h>

#if PY_VERSION_HEX < 0x030D0000
#define PyThreadState_GetUnchecked _PyThreadState_UncheckedGet
#endif

static inline bool gil_is_held(void) {
  PyThreadState *running = PyThreadState_GetUnchecked();
  return running && running == PyGILState_GetThisThreadState();
}

#endif
