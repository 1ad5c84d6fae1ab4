// The virtual machine. Any number of threads may run one VM's functions at once.
#ifndef ANYRT_VM_H_
#define ANYRT_VM_H_

#include <anyrt/module.h>

typedef struct AnyrtVm AnyrtVm;  // an object

// Zero the struct, set `size`, then set what you need. A runtime refuses a newer field that is not
// zero.
typedef struct AnyrtVmOptions {
  size_t size;                    // sizeof(AnyrtVmOptions), so that the struct can grow
  DLDevice device;                // where tensors live; all zero means the CPU
  AnyrtModule *const *libraries;  // models and plugins that a saved program calls
  size_t library_count;
} AnyrtVmOptions;

// Links the module's executable. Each import is sought once, now: in the kernels of the module and
// the libraries, then the registry, then the executable's own functions. One LinkError lists all
// that are missing. `options` may be NULL.
ANYRT_API int anyrt_vm_new(AnyrtModule *module, const AnyrtVmOptions *options, AnyrtVm **out);

// Finds a function of the executable, or raises NotInExecutableError. It keeps the VM alive.
ANYRT_API int anyrt_vm_get(AnyrtVm *vm, const char *name, AnyrtFunction **out);

// Makes the runs now in progress on this VM fail with CancelledError at their next call. Later runs
// are not affected. Safe in a signal handler.
ANYRT_API void anyrt_vm_cancel(AnyrtVm *vm);

// For functions that make tensors: the device of the VM that this thread is running, or the CPU.
ANYRT_API DLDevice anyrt_vm_device(void);

#endif
