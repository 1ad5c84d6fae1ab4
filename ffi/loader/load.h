// Loading, reloading and unloading. A load commits all that it brings, or nothing.
#ifndef ANYRT_LOADER_LOAD_H_
#define ANYRT_LOADER_LOAD_H_

#include "loader/module.h"

void loader_init(LoaderHooks hooks);

// Like anyrt_module_reload, but the new version comes from the file at `path`.
int load_instead(AnyrtModule *module, const char *path, AnyrtModule **out);

// Loads `content` as if it were the file at `path`, unless a module with that content is loaded.
int load_bytes(const char *path, const char *origin, AnyrtSpan content, AnyrtModule **out);

// The original file's content, as bytes. Raises if it has been overwritten or closed.
int load_original(AnyrtModule *module, AnyrtAny *out);

#endif
