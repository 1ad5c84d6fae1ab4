// Runs a tiny RNN on misaligned ones, and prints its state: print_state MODEL
#include <anyrt/anyrt.h>
#include <stdio.h>

int main(int argc, char **argv) {
  _Alignas(64) float ones[17];
  for (int i = 0; i < 17; i++) ones[i] = 1;
  DLTensor x = {ones + 1, ANYRT_CPU, 2, anyrt_dtype(kDLFloat, 32), (int64_t[]){1, 16}};
  AnyrtAny args[] = {anyrt_any_dltensor(&x), anyrt_any_dltensor(&x)}, result;
  AnyrtModule *model;
  AnyrtVm *vm;
  AnyrtFunction *step;
  if (anyrt_module_load(argv[1], &model) || anyrt_vm_new(model, NULL, &vm) ||
      anyrt_vm_get(vm, "main", &step) || anyrt_function_call(step, args, 2, &result)) {
    return fprintf(stderr, "%s\n", anyrt_error_message()), 1;
  }
  for (int i = 0; i < 16; i++) {
    printf("%.9g\n", ((float *)result.as.array->values[0].as.tensor->dl.data)[i]);
  }
}
