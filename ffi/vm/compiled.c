// Functions in compiled mode: machine code that works on our registers, and calls builtins by name.
#include "core/error.h"
#include "vm/run.h"

static int fill(const Linked *linked, const AnyrtAny *args, AnyrtAny *registers,
                AnyrtAny *functions) {
  const AnyrtVm *vm = linked->vm;
  for (int64_t i = 0; i < linked->routine->parameter_count; i++) {
    ANYRT_TRY(register_borrow(&registers[i], &args[i]));
  }
  for (size_t i = 0; i < vm->executable->routine_count; i++) {
    AnyrtFunction *function = anyrt_retain(vm->linked[i].import);
    if (!function) ANYRT_TRY(linked_function(vm->linked[i].own, &function));
    functions[i] = anyrt_any_object(function);
  }
  return 0;
}

int run_compiled(Run *run, const Linked *linked, const AnyrtAny *args, AnyrtAny *result) {
  const Routine *routine = linked->routine;
  size_t count = (size_t)routine->register_count + run->vm->executable->routine_count;
  ANYRT_TRY(run_deepen(run, count * sizeof(AnyrtAny)));
  AnyrtArray *cells;
  ANYRT_TRY(anyrt_array_new(count, &cells));
  AnyrtAny *registers = cells->values, *functions = registers + routine->register_count;
  int status = fill(linked, args, registers, functions);
  if (status == 0) {
    AnyrtAny lists[] = {anyrt_any_pointer(run->vm), anyrt_any_pointer(registers),
                        anyrt_any_pointer(run->vm->pool->values), anyrt_any_pointer(functions)};
    AnyrtAny nothing;
    status =
        spec_call(&(FunctionSpec){linked->compiled, .name = routine->name}, lists, 4, &nothing);
    if (status != 0) anyrt_error_add_note("in VM function %s, which is compiled", routine->name);
  }
  if (status == 0) status = any_copy(&registers[routine->parameter_count], result);
  object_release(cells);
  return status;
}
