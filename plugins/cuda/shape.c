// The kernel that writes a shape into a tensor. The extents travel as a launch parameter, so the
// host waits for nothing. It is PTX, which the driver compiles without NVRTC.
#include <inttypes.h>

#include "launch.h"
#include "shape.h"

_Static_assert(ANYRT_MAX_RANK * sizeof(int64_t) == 512, "the PTX below has this size");

static Code code = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .image =
        ".version 6.0\n"
        ".target sm_50\n"
        ".address_size 64\n"
        ".visible .entry write_extents(.param .u64 out, .param .align 8 .b8 extents[512]) {\n"
        "  .reg .u32 %axis;\n"
        "  .reg .u64 %offset, %from, %to, %extent;\n"
        "  mov.u32 %axis, %tid.x;\n"
        "  mul.wide.u32 %offset, %axis, 8;\n"
        "  mov.u64 %from, extents;\n"
        "  add.u64 %from, %from, %offset;\n"
        "  ld.param.u64 %extent, [%from];\n"
        "  ld.param.u64 %to, [out];\n"
        "  add.u64 %to, %to, %offset;\n"
        "  st.u64 [%to], %extent;\n"
        "  ret;\n"
        "}\n"};

static Kernel kernel = {&code, "write_extents"};

static int shape_to_tensor(void *context, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  (void)context, (void)result;
  const DLTensor *out = anyrt_any_as_dltensor(&args[0]);
  int32_t rank = count - 1;
  if (rank > ANYRT_MAX_RANK) {
    return anyrt_raise("ValueError",
                       "device.cuda.shape_to_tensor expects at most %d extents, got %d",
                       ANYRT_MAX_RANK, rank);
  }
  if (out->shape[0] != rank) {
    return anyrt_raise("ValueError",
                       "device.cuda.shape_to_tensor expects an output of %d elements, got %" PRId64,
                       rank, out->shape[0]);
  }
  int64_t extents[ANYRT_MAX_RANK] = {0};
  for (int32_t i = 0; i < rank; i++) extents[i] = args[i + 1].as.i;
  uint32_t numbers[LAUNCH_NUMBERS] = {1, 1, 1, (uint32_t)rank, 1, 1, 0};
  return launch(&kernel, out->device.device_id, numbers, (void *[]){(void *)&out->data, extents});
}

int shape_register(void) {
  const char *name = "device.cuda.shape_to_tensor";
  AnyrtFunction *function;
  ANYRT_TRY(anyrt_function_new(
      name, "(out: Tensor[int64, ndim=1, dense, writable, device=cuda], *extents: int) -> None",
      "The kernel that writes extents into a tensor on a GPU.", 0, shape_to_tensor, NULL, NULL,
      &function));
  int status = anyrt_registry_set(name, function, false);
  anyrt_release(function);
  return status;
}
