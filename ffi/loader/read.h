// From a file to a module that can be described, with none of its code run.
#ifndef ANYRT_LOADER_READ_H_
#define ANYRT_LOADER_READ_H_

#include "loader/module.h"

// Copies a file without looking at it. Takes `source`.
int module_new(const char *path, const char *origin, int source, AnyrtModule **out);

// Likewise, by its path.
int module_copy(const char *path, AnyrtModule **out);

// Validates the copy and reads what it offers. Runs none of its code.
int module_parse(AnyrtModule *module);

// Copies and parses a file, or raises LoadError.
int module_read(const char *path, AnyrtModule **out);

// Turns this thread's error into a LoadError for `path`.
int module_raise_load_error(const char *path);

#endif
