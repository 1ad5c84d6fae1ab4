// What cffi calls, or passes on, of the call path.
#ifndef PYRUNTIME_ENTRY_H_
#define PYRUNTIME_ENTRY_H_

#include <anyrt/value.h>

// Puts the module pyruntime._native in sys.modules. Returns 0 on success.
int install_native_module(void);

// The body of a function whose context is a Python callable, and that context's destructor.
int call_python(void *callable, const AnyrtAny *args, int32_t count, AnyrtAny *result);
void release_python(void *object);

#endif
