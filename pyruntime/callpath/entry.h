// What cffi calls, or passes on, of the call path.
#ifndef PYRUNTIME_ENTRY_H_
#define PYRUNTIME_ENTRY_H_

#include <anyrt/function.h>

// Puts the module pyruntime._native in sys.modules. Returns 0 on success.
int install_native_module(void);

// The body of a function whose context is a Python callable. It is a variable because cffi would
// pass a function as the address of its own wrapper.
extern const AnyrtBody python_body;

// Drops a reference to a Python object, from any thread.
void release_python(void *object);

#endif
