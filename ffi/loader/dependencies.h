// The libraries that a library needs.
#ifndef ANYRT_LOADER_DEPENDENCIES_H_
#define ANYRT_LOADER_DEPENDENCIES_H_

#include "loader/module.h"

// Readies what a library needs, and edits its copy to match: the copy lives elsewhere, so $ORIGIN
// is spelled out. A dependency that uses the runtime must be a private copy too, and is loaded with
// `load`; the others are left to the dynamic linker.
int dependencies_prepare(AnyrtModule *module, int (*load)(const char *path, AnyrtModule **out));

#endif
