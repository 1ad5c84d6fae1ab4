// For hosts ported from TVM, which get a VM in two steps: the model's `vm_load_executable` gives a
// module, and that module's `vm_initialization` links it. Here the result is an AnyrtModule too.
#include <anyrt/type.h>

#include "compat/compat.h"
#include "vm/vm.h"

// The context is the ported module. Its `held` array has the model, and then its VM.
static int initialise(void *context, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  (void)result;
  AnyrtModule *ported = context;
  if (count == 0 || count % 3) {
    return anyrt_raise("TypeError",
                       "vm_initialization takes triples of a device type, a device id and an "
                       "allocator, got %d arguments",
                       count);
  }
  int64_t type = 0, id = 0;
  for (int32_t i = count; i-- > 0;) {  // the first device is the VM's; a later one is the host
    id = type;
    ANYRT_TRY(anyrt_cast_int(&args[i], &type));
  }
  AnyrtVmOptions options = {sizeof options, anyrt_device((DLDeviceType)type, (int32_t)id), NULL, 0};
  AnyrtVm *vm;
  ANYRT_TRY(anyrt_vm_new(ported->held->values[0].as.pointer, &options, &vm));
  int status = module_hold(ported, vm);
  object_release(vm);
  return status;
}

static int get(AnyrtModule *ported, const char *name, AnyrtFunction **out) {
  if (strcmp(name, "vm_initialization") == 0) {
    return function_new(&(FunctionSpec){initialise, ported, .name = "vm_initialization"},
                        &ported->object, out);
  }
  runtime_lock();
  AnyrtAny newest = ported->held->values[ported->held->size - 1];
  runtime_unlock();
  if (newest.type == TYPE_VM) return anyrt_vm_get(newest.as.pointer, name, out);
  return anyrt_raise("RuntimeError", "call vm_initialization before fetching '%s'", name);
}

int host_load_executable(void *module, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  (void)args;
  if (count)
    return anyrt_raise("TypeError", "vm_load_executable takes no arguments, got %d", count);
  AnyrtModule *ported;
  ANYRT_TRY(module_new_empty(((AnyrtModule *)module)->path, &ported));
  ported->get = get;
  if (module_hold(ported, module) != 0) {
    object_release(ported);
    return -1;
  }
  *result = anyrt_any_object(ported);
  return 0;
}
