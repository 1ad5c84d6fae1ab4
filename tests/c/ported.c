// ported CONTROL: gets a VM as a TVM host does, then cancels an endless run from a signal handler.
#include <anyrt/anyrt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

static AnyrtVm *vm;

static int call(AnyrtModule *module, const char *name, const AnyrtAny *args, int32_t count,
                AnyrtAny *result) {
  AnyrtFunction *function;
  ANYRT_TRY(anyrt_module_get(module, name, &function));
  int status = anyrt_function_call(function, args, count, result);
  anyrt_release(function);
  return status;
}

static void print_fibonacci(AnyrtFunction *fibonacci, int32_t n) {
  DLTensor tensor = {.data = &n, .device = ANYRT_CPU, .dtype = anyrt_dtype(kDLInt, 32)};
  AnyrtAny argument = anyrt_any_dltensor(&tensor), result;
  if (anyrt_function_call(fibonacci, &argument, 1, &result) != 0) {
    puts(anyrt_error_kind());
    return;
  }
  printf("%d\n", *(int32_t *)result.as.tensor->dl.data);
  anyrt_any_release(&result);
}

static int run_as_ported(AnyrtModule *model) {
  AnyrtAny ported, nothing, cpu[] = {anyrt_any_int(kDLCPU), anyrt_any_int(0), anyrt_any_int(2)};
  AnyrtFunction *fibonacci;
  ANYRT_TRY(call(model, "vm_load_executable", NULL, 0, &ported) ||
            call(ported.as.pointer, "vm_initialization", cpu, 3, &nothing) ||
            anyrt_module_get(ported.as.pointer, "fibonacci", &fibonacci));
  anyrt_any_release(&ported);
  print_fibonacci(fibonacci, 10);
  anyrt_release(fibonacci);
  return 0;
}

static void cancel(int number) { anyrt_vm_cancel(vm); }

static int run_and_cancel(AnyrtModule *model) {
  AnyrtFunction *fibonacci;
  ANYRT_TRY(anyrt_vm_new(model, NULL, &vm) || anyrt_vm_get(vm, "fibonacci", &fibonacci));
  signal(SIGALRM, cancel);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 50000}, {0, 50000}}, NULL);
  print_fibonacci(fibonacci, 100);
  setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
  print_fibonacci(fibonacci, 11);
  anyrt_release(fibonacci);
  return 0;
}

int main(int count, char **arguments) {
  AnyrtModule *model;
  if (anyrt_module_load(arguments[1], &model) || run_as_ported(model) || run_and_cancel(model)) {
    fprintf(stderr, "%s\n", anyrt_error_message());
    return 1;
  }
}
