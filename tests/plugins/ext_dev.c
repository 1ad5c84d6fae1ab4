// The test device, ext_dev:0 and ext_dev:1. The host faults if it touches their memory.
#include <anyrt/plugin.h>

#include "far_memory.h"

static long copies, waits;

static int select_device(int32_t id) {
  return id == 0 || id == 1 ? 0 : anyrt_raise("RuntimeError", "there is no ext_dev:%d", id);
}

static int allocate(int32_t id, size_t bytes, void **out) {
  ANYRT_TRY(select_device(id));
  *out = far_allocate(bytes);
  return *out ? 0 : anyrt_raise("MemoryError", "ext_dev:%d has no %zu bytes", id, bytes);
}

static void release(int32_t id, void *memory) {
  (void)id;
  far_free(memory);
}

static void *reach(const void *memory, DLDevice device) {
  return device.device_type == kDLCPU ? (void *)memory : near(memory);
}

static int copy(void *to, DLDevice to_device, const void *from, DLDevice from_device,
                size_t bytes) {
  __atomic_add_fetch(&copies, 1, __ATOMIC_RELAXED);
  memcpy(reach(to, to_device), reach(from, from_device), bytes);
  return 0;
}

static int synchronize(int32_t id) {
  __atomic_add_fetch(&waits, 1, __ATOMIC_RELAXED);
  return select_device(id);
}

ANYRT_PACKED_FUNCTION(
    shape_to_tensor,
    "(out: Tensor[int64, ndim=1, dense, writable, device=ext_dev], *extents: int) -> None") {
  const DLTensor *out = anyrt_any_as_dltensor(&args[0]);
  if (out->shape[0] != count - 1) return anyrt_raise("ValueError", "the output has the wrong size");
  for (int32_t i = 1; i < count; i++) ((int64_t *)near(out->data))[i - 1] = args[i].as.i;
  return 0;
}

#define OPERAND "(n,), int64, dense, device=ext_dev"

ANYRT_FUNCTION(None, add, (TensorOf(OPERAND), a), (TensorOf(OPERAND), b),
               (TensorOf(OPERAND ", writable"), out)) {
  for (int64_t i = 0; i < out->shape[0]; i++) {
    ((int64_t *)near(out->data))[i] = ((int64_t *)near(a->data))[i] + ((int64_t *)near(b->data))[i];
  }
  return 0;
}

// A view of every `step`th element, backwards if that is negative. It does not hold its source.
ANYRT_FUNCTION(TensorOf("device=ext_dev"), every, (TensorOf(OPERAND), source), (Int, step)) {
  int64_t count = (source->shape[0] - 1) / llabs(step) + 1;
  DLTensor view = {source->data, source->device, 1, source->dtype, &count, &step, 0};
  if (step < 0) view.data = (int64_t *)view.data + source->shape[0] - 1;
  return anyrt_tensor_wrap(&view, false, NULL, NULL, result);
}

// The mistake that this device exists to catch.
ANYRT_FUNCTION(Int, peek, (TensorOf("device=ext_dev"), tensor)) {
  *result = *(volatile char *)tensor->data;
  return 0;
}

// Live blocks, copies so far and waits so far.
ANYRT_FUNCTION(Shape, counts) {
  return anyrt_shape_new((int64_t[]){far_blocks, copies, waits}, 3, result);
}

ANYRT_SETUP() {
  static const AnyrtDeviceTable table = {sizeof table,  kDLExtDev,   allocate, release, copy,
                                         select_device, synchronize, NULL,     NULL};
  AnyrtFunction *kernel;
  ANYRT_TRY(anyrt_function_new("device.ext_dev.shape_to_tensor", anyrt_signature_shape_to_tensor,
                               NULL, 0, anyrt_body_shape_to_tensor, NULL, NULL, &kernel));
  int status = anyrt_registry_set("device.ext_dev.shape_to_tensor", kernel, false);
  anyrt_release(kernel);
  return status ? -1 : anyrt_device_register(&table);
}

ANYRT_PLUGIN(ext_dev, add, every, peek, counts);
