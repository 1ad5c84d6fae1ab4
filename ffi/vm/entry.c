// Entering a VM: the arguments' devices and layouts, the depth of calls, and stopping.
#include <pthread.h>

#include "core/device.h"
#include "core/error.h"
#include "core/shadow.h"
#include "vm/run.h"

#define POLL_INTERVAL 100000000  // nanoseconds
// Of an argument's items. Kernels check devices too, so the rest only lose the better message.
#define MOST_INSPECTED 4096
#define MOST_FRAME_BYTES ((size_t)256 << 20)

_Thread_local Run *current_run;
_Thread_local Observer *current_observer;

static int (*host_poll)(void);
static pthread_t polled_thread;

void run_set_poll(int (*poll)(void), unsigned long thread) {
  host_poll = poll;
  __atomic_store_n(&polled_thread, thread, __ATOMIC_RELEASE);
}

static bool is_polled(void) {
  return pthread_self() == __atomic_load_n(&polled_thread, __ATOMIC_ACQUIRE);
}

static int poll_if_due(int64_t *next) {
  if (run_clock() < *next) return 0;
  *next = run_clock() + POLL_INTERVAL;
  return host_poll();
}

int run_poll(void) {
  static int64_t next;  // only the polled thread uses it
  if (current_run) return run_check(current_run);
  return is_polled() ? poll_if_due(&next) : 0;
}

int run_check_slowly(Run *run) {
  for (;; run = run->outer) {
    if (__atomic_load_n(&run->vm->cancellations, __ATOMIC_RELAXED) != run->cancellations) {
      return anyrt_raise("CancelledError", "the run was cancelled");
    }
    if (!run->outer) break;
  }
  return run->next_poll ? poll_if_due(&run->next_poll) : 0;
}

int run_deepen(Run *run, size_t frame_bytes) {
  if (run->depth >= ANYRT_MAX_CALL_DEPTH) {
    return anyrt_raise("RecursionError", "the VM's calls are nested more than %d deep",
                       ANYRT_MAX_CALL_DEPTH);
  }
  if (run->frame_bytes + frame_bytes > MOST_FRAME_BYTES) {
    return anyrt_raise("RecursionError",
                       "the VM's nested calls need more than %zu MiB of registers",
                       MOST_FRAME_BYTES >> 20);
  }
  run->depth++;
  run->frame_bytes += frame_bytes;
  return 0;
}

DLDevice anyrt_vm_device(void) { return current_run ? current_run->vm->device : ANYRT_CPU; }

// The first tensor in `value`, or in its tuples, that is not on `device`; or NULL.
static const DLTensor *find_stray(const AnyrtAny *value, DLDevice device, size_t budget) {
  const DLTensor *tensor = anyrt_any_as_dltensor(value);
  if (tensor) return device_equal(tensor->device, device) ? NULL : tensor;
  if (value->type != ANYRT_ARRAY || budget == 0) return NULL;
  // A tuple's items divide its budget, and each level at least halves it.
  const AnyrtArray *tuple = value->as.array;
  for (size_t i = 0; !tensor && i < tuple->size && i < budget; i++) {
    tensor = find_stray(&tuple->values[i], device, budget / (tuple->size + 1));
  }
  return tensor;
}

static int raise_stray(const Linked *linked, int32_t index, const DLTensor *tensor) {
  const Node *parameter = linked->spec.signature->first;
  for (int32_t i = 0; i < index; i++) parameter = parameter->next;
  return anyrt_raise(
      "ValueError", "%s: argument %d '%.*s' is on %s, but the VM runs on %s", linked->routine->name,
      index + 1, (int)parameter->label.size, parameter->label.size ? parameter->label.data : "",
      anyrt_device_name(tensor->device).text, anyrt_device_name(linked->vm->device).text);
}

// A kernel call makes its own copies of what it cannot use. Copying here instead saves doing that
// again and again; and compiled code calls its kernels directly.
static bool needs_shadow(const Linked *linked, const AnyrtAny *args, int32_t index) {
  if (!linked->compiled && linked->kernel_uses[index] < 2) return false;
  return anyrt_any_as_dltensor(&args[index]) && !any_fits_kernel(&args[index]);
}

static int start(const Linked *linked, const AnyrtAny *args, AnyrtAny *result) {
  AnyrtVm *vm = linked->vm;
  Run *caller = current_run;
  Run run = {vm, __atomic_load_n(&vm->cancellations, __ATOMIC_RELAXED), .outer = caller};
  if (caller && caller->vm == vm) {
    run = *caller;  // it stands for the caller, so that checks need not walk a deep recursion
  } else if (caller) {
    run.depth = caller->depth;
    run.frame_bytes = caller->frame_bytes;
  } else if (is_polled()) {
    run.next_poll = run_clock() + POLL_INTERVAL;
  }
  bool on_cpu = vm->device.device_type == kDLCPU;
  if (!on_cpu) ANYRT_TRY(anyrt_device_select(vm->device));
  current_run = &run;
  int status = (linked->compiled ? run_compiled : interpret)(&run, linked, args, result);
  current_run = caller;
  if (on_cpu) return status;
  // The caller may free or reuse its tensors as soon as the call is over, even if it failed.
  AnyrtError *error = status ? anyrt_error_fetch() : NULL;
  bool failed = anyrt_device_synchronize(vm->device) != 0;
  if (error) return anyrt_error_raise_take(error);
  if (failed) anyrt_any_release(result);
  return failed ? -1 : 0;
}

static int start_with_shadows(const Linked *linked, const AnyrtAny *args, int32_t count,
                              AnyrtAny *result) {
  Shadows shadows;
  ANYRT_TRY(shadows_new(args, count, &shadows));
  int status = 0;
  for (int32_t i = 0; i < count && status == 0; i++) {
    if (needs_shadow(linked, args, i)) status = shadows_open(&shadows, i);
  }
  if (status == 0) status = start(linked, shadows.args, result);
  return shadows_close(&shadows, status, linked->routine->name, result);
}

// Whether it is a bare DLTensor with a byte offset or no strides.
static bool needs_describing(const AnyrtAny *value) {
  if (value->type != ANYRT_DLTENSOR) return false;
  const DLTensor *tensor = value->as.pointer;
  return tensor->byte_offset || (tensor->ndim && !tensor->strides);
}

// Such tensors get a plain description of the same memory, so that they need no shadow. They stay
// bare, since that memory is only borrowed.
static int enter_described(void *linked, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  Arguments all;
  ANYRT_TRY(arguments_reserve(&all, 2 * (size_t)count));
  AnyrtAny *passed = all.values, *made = passed + count;
  int32_t made_count = 0, status = 0;
  for (int32_t i = 0; i < count; i++) {
    passed[i] = args[i];
    if (!needs_describing(&args[i])) continue;
    AnyrtTensor *tensor;
    if ((status = tensor_wrap(args[i].as.pointer, TENSOR_ACCESS, NULL, NULL, NULL, &tensor))) break;
    made[made_count++] = anyrt_any_object(tensor);
    passed[i] = anyrt_any_dltensor(&tensor->dl);
  }
  if (status == 0) status = vm_enter(linked, passed, count, result);
  while (made_count) any_release(&made[--made_count]);
  arguments_free(&all);
  return status;
}

int vm_enter(void *context, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  const Linked *linked = context;
  bool shadowed = false;
  for (int32_t i = 0; i < count; i++) {
    if (unlikely(needs_describing(&args[i]))) return enter_described(context, args, count, result);
    const DLTensor *stray = find_stray(&args[i], linked->vm->device, MOST_INSPECTED);
    if (unlikely(stray) && !linked->vm->moves_tensors) return raise_stray(linked, i, stray);
    shadowed |= needs_shadow(linked, args, i);
  }
  return shadowed ? start_with_shadows(linked, args, count, result) : start(linked, args, result);
}
