// The symbols that TVM's compiler and tvm-ffi's macros define.
#ifndef ANYRT_LOADER_TVM_LIBRARY_H_
#define ANYRT_LOADER_TVM_LIBRARY_H_

#include "loader/module.h"

// Reads the embedded modules, and adds the kernels and packed functions to the exports.
int tvm_library_read(AnyrtModule *module);

// The part of that which reads the embedded modules.
int tvm_library_read_blob(AnyrtModule *module, AnyrtSpan blob);

// Once the library is open: points its kernels at the runtime, and frees the file's copy of the
// weights.
int tvm_library_open(AnyrtModule *module);

#endif
