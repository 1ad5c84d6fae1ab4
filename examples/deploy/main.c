// Runs the model of export.py, which finds the distinct magnitudes among some numbers.
#include <anyrt/anyrt.h>
#include <inttypes.h>
#include <stdio.h>

int main(int argc, char **argv) {
  int64_t numbers[] = {7, -3, 7, 1, 3, -7}, shape[] = {6};
  DLTensor input = {numbers, ANYRT_CPU, 1, anyrt_dtype(kDLInt, 64), shape, NULL, 0};
  AnyrtAny argument = anyrt_any_dltensor(&input), result;
  AnyrtModule *model;
  AnyrtVm *vm;
  AnyrtFunction *function;
  if (anyrt_module_load(argc > 1 ? argv[1] : "./distinct.so", &model) ||
      anyrt_vm_new(model, NULL, &vm) || anyrt_vm_get(vm, "main", &function) ||
      anyrt_function_call(function, &argument, 1, &result)) {
    fprintf(stderr, "%s: %s\n", anyrt_error_kind(), anyrt_error_message());
    return 1;
  }
  const int64_t *values = result.as.array->values[0].as.tensor->dl.data;
  const int64_t *count = result.as.array->values[1].as.tensor->dl.data;
  printf("%" PRId64 " distinct:", *count);
  for (int64_t i = 0; i < *count; i++) printf(" %" PRId64, values[i]);
  printf("\n");
  anyrt_any_release(&result);
  anyrt_release(function);
  anyrt_release(vm);
  anyrt_release(model);
}
