// NumPy's C API, which is loaded only once the program has imported NumPy.
#ifndef PYRUNTIME_NUMPY_H_
#define PYRUNTIME_NUMPY_H_

#include "callpath.h"

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL pyruntime_numpy_api
#ifndef DEFINE_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

// Imports NumPy, unless that is done, and sets ndarray_type.
bool numpy_import(void);

// By NumPy's type number. `bits` is 0 for those that DLPack lacks.
extern const struct Format {
  DLDataType dtype;
  const char *buffer_format;
} formats[NPY_HALF + 1];

// The type number for a dtype, or -1.
int format_of(DLDataType dtype);

#endif
