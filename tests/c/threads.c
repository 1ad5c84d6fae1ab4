// threads DISTINCT KERNELS: four threads make 20,000 calls each on one VM of the first model, and
// now and then call the parallel kernels of the second. Prints the number of right answers.
#include <anyrt/anyrt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 4, CALLS = 20000, SIZE = 64 };

static AnyrtFunction *distinct, *parallel;

static void must(int status) {
  if (status == 0) return;
  fprintf(stderr, "%s: %s\n", anyrt_error_kind(), anyrt_error_message());
  exit(1);
}

static AnyrtFunction *load(const char *path, const char *name) {
  AnyrtModule *model;
  AnyrtVm *vm;
  AnyrtFunction *function;
  must(anyrt_module_load(path, &model) || anyrt_vm_new(model, NULL, &vm) ||
       anyrt_vm_get(vm, name, &function));
  anyrt_release(vm);
  anyrt_release(model);
  return function;
}

static AnyrtAny call(AnyrtFunction *function, void *data, int64_t size, DLDataType dtype) {
  DLTensor tensor = {.data = data, .device = ANYRT_CPU, .ndim = 1, .dtype = dtype, .shape = &size};
  AnyrtAny argument = anyrt_any_dltensor(&tensor), result;
  must(anyrt_function_call(function, &argument, 1, &result));
  return result;
}

static const void *item(AnyrtAny tuple, int index) {
  return tuple.as.array->values[index].as.tensor->dl.data;
}

static bool distinct_is_right(int64_t seed) {
  int64_t x[8], kinds = 1 + seed % 8;
  for (int64_t i = 0; i < 8; i++) x[7 - i] = seed + i % kinds;
  AnyrtAny result = call(distinct, x, 8, anyrt_dtype(kDLInt, 64));
  const int64_t *values = item(result, 0), *shape = item(result, 1);
  bool right = *shape == kinds;
  for (int64_t i = 0; right && i < kinds; i++) right = values[i] == 2 * (seed + i);
  anyrt_any_release(&result);
  return right;
}

static bool parallel_is_right(int64_t seed) {
  float x[SIZE];
  for (int i = 0; i < SIZE; i++) x[i] = (float)(seed + i);
  AnyrtAny result = call(parallel, x, SIZE, anyrt_dtype(kDLFloat, 32));
  const float *doubled = item(result, 0);
  bool right = true;
  for (int i = 0; i < SIZE; i++) right &= doubled[i] == 2 * x[i];
  anyrt_any_release(&result);
  return right;
}

static void *work(void *number) {
  intptr_t right = 0, first = (intptr_t)number * CALLS;
  for (int64_t seed = first; seed < first + CALLS; seed++) {
    right += distinct_is_right(seed) && (seed % 50 || parallel_is_right(seed));
  }
  return (void *)right;
}

int main(int count, char **arguments) {
  distinct = load(arguments[1], "main");
  parallel = load(arguments[2], "parallel");
  pthread_t threads[THREADS];
  for (intptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)i);
  long right = 0;
  for (int i = 0; i < THREADS; i++) {
    void *found;
    pthread_join(threads[i], &found);
    right += (intptr_t)found;
  }
  printf("%ld\n", right);
}
