// The report of names that were not found: at link time, or by a kernel at run time.
#ifndef ANYRT_LOADER_MISSING_H_
#define ANYRT_LOADER_MISSING_H_

#include "loader/module.h"

// Start with `module` and its `libraries` (NULL, or an array of modules), and the rest zeroed.
typedef struct Missing {
  const AnyrtModule *module;
  const AnyrtArray *libraries;
  AnyrtArray *names;
  AnyrtArray *plugins;  // on the search path
  Text details;
} Missing;

// Records a name, with suggestions. `callers` reads like "main and decode".
int missing_add(Missing *missing, const char *name, const char *callers);

// Raises the LinkError: `headline` (which it frees), the details and the places searched.
int missing_raise(Missing *missing, Text *headline);

void missing_free(Missing *missing);

#endif
