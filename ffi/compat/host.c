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
  int64_t first[3] = {0};  // the VM's device; a later triple is the host
  for (int32_t i = 0; i < count; i++) {
    int64_t number;
    ANYRT_TRY(anyrt_cast_int(&args[i], &number));
    if (i < 3) first[i] = number;
    if (number < 0 || number > INT32_MAX) {
      return anyrt_raise("ValueError", "vm_initialization: argument %d is out of range", i + 1);
    }
  }
  AnyrtVmOptions options = {sizeof options, {(DLDeviceType)first[0], (int32_t)first[1]}};
  runtime_lock();
  AnyrtModule *model = ported->held->values[0].as.pointer;
  runtime_unlock();
  AnyrtVm *vm;
  ANYRT_TRY(anyrt_vm_new(model, &options, &vm));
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
  if (count) {
    return anyrt_raise("TypeError", "vm_load_executable takes no arguments, got %d", count);
  }
  const AnyrtModule *model = module;
  AnyrtModule *ported;
  ANYRT_TRY(module_new_empty(model->path, model->origin, &ported));
  ported->get = get;
  if (module_hold(ported, module) != 0) {
    object_release(ported);
    return -1;
  }
  *result = anyrt_any_object(ported);
  return 0;
}
