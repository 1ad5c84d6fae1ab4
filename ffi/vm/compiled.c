// Functions in compiled mode: machine code that works on our registers, and calls builtins by name.
#include <stdlib.h>

#include "core/error.h"
#include "core/shadow.h"
#include "vm/run.h"

// A shadow made during a run, for a tensor that was not itself an argument.
typedef struct LateShadow {
  struct LateShadow *next;
  AnyrtAny original;
  Shadows shadows;
} LateShadow;

// Those of the innermost compiled function that this thread is running.
static _Thread_local LateShadow *late_shadows;

int compiled_shadow(AnyrtAny *value) {
  LateShadow *late = late_shadows;
  while (late && late->original.as.pointer != value->as.pointer) late = late->next;
  if (!late) {
    if (!(late = allocate(1, sizeof *late))) return -1;
    late->original = *value;
    if (shadows_new(&late->original, 1, &late->shadows) != 0) {
      free(late);
      return -1;
    }
    if (value->type == ANYRT_TENSOR) object_retain(value->as.object);
    late->next = late_shadows;
    late_shadows = late;
    ANYRT_TRY(shadows_open(&late->shadows, 0));
  }
  any_release(value);
  *value = anyrt_any_object(object_retain(late->shadows.args[0].as.object));
  return 0;
}

static int close_late_shadows(int status, const char *function, AnyrtAny *result) {
  for (LateShadow *late; (late = late_shadows); free(late)) {
    late_shadows = late->next;
    // The error would give an argument's number, which this tensor does not have.
    if (shadows_close(&late->shadows, status, function, result) != status) {
      status = error_is("ValueError")
                   ? anyrt_raise("ValueError", "%s writes to a tensor that is read-only", function)
                   : -1;
    }
    any_release(&late->original);
  }
  return status;
}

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
  LateShadow *outer = late_shadows;
  late_shadows = NULL;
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
  status = close_late_shadows(status, routine->name, result);
  late_shadows = outer;
  object_release(cells);
  return status;
}
