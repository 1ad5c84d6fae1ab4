// Makes the mistakes that only a caller in C can, and prints each error.
#include <anyrt/plugin.h>
#include <stdio.h>

static int freed;
static void note_freed(void *context) { freed++; }

static int nothing(void *context, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  return 0;
}

static void show(int status) {
  printf("%s: %s\n", status ? anyrt_error_kind() : "no error", status ? anyrt_error_message() : "");
}

int main(int argc, char **argv) {
  AnyrtFunction *function;
  show(anyrt_function_new(NULL, NULL, NULL, 0, nothing, NULL, note_freed, &function));
  show(anyrt_function_new("f", "int", NULL, 0, nothing, NULL, note_freed, &function));
  show(anyrt_function_new("f", NULL, NULL, 4, nothing, NULL, note_freed, &function));
  printf("%d contexts were freed\n", freed);
  show(anyrt_registry_set("f", NULL, false));

  AnyrtModule *program, *absent = NULL;
  AnyrtVm *vm;
  if (anyrt_module_load(argv[1], &program)) return 1;
  show(anyrt_vm_new(program, &(AnyrtVmOptions){0}, &vm));
  struct {
    AnyrtVmOptions options;
    size_t added;
  } newer = {{sizeof newer}};
  show(anyrt_vm_new(program, &newer.options, &vm));
  anyrt_release(vm);
  newer.added = 1;
  show(anyrt_vm_new(program, &newer.options, &vm));
  show(
      anyrt_vm_new(program, &(AnyrtVmOptions){sizeof(AnyrtVmOptions), ANYRT_CPU, &absent, 1}, &vm));
  anyrt_release(program);

  show(anyrt_device_register(&(AnyrtDeviceTable){sizeof(AnyrtDeviceTable), kDLExtDev}));
  AnyrtAny pair[] = {anyrt_any_dltensor(&(DLTensor){0}), anyrt_any_int(1)};
  AnyrtMap *map;
  show(anyrt_map_new(pair, 1, &map));
  AnyrtTensor *tensor;
  show(anyrt_tensor_view(&pair[1], NULL, 0, anyrt_dtype(kDLInt, 8), 0, &tensor));
  show(anyrt_object_new(&(AnyrtClass){sizeof(AnyrtObject)}, &map));
  return 0;
}
