// The CUDA device: its table, and the plugin's functions. Loading it touches no driver.
#include <anyrt/plugin.h>
#include <stdlib.h>

#include "driver.h"
#include "module.h"
#include "payload.h"
#include "shape.h"

static int allocate(int32_t id, size_t bytes, void **out) {
  const Gpu *gpu;
  ANYRT_TRY(gpu_enter(id, &gpu));
  int code = gpu->pool ? driver.allocate_in_pool(out, bytes, gpu->pool, DEFAULT_STREAM)
                       : driver.allocate(out, bytes);
  return gpu_leave(driver_check(code, id, "allocate %zu bytes", bytes));
}

// Either way, kernels that are still queued keep the memory until they are done.
static void release(int32_t id, void *memory) {
  const Gpu *gpu = gpu_enter_to_release(id);
  if (gpu) gpu_leave(gpu->pool ? driver.free_in_pool(memory, DEFAULT_STREAM) : driver.free(memory));
}

static int copy(void *to, DLDevice to_device, const void *from, DLDevice from_device,
                size_t bytes) {
  bool from_gpu = from_device.device_type == kDLCUDA, to_gpu = to_device.device_type == kDLCUDA;
  int32_t id = to_gpu ? to_device.device_id : from_device.device_id;
  const Gpu *gpu, *source;
  ANYRT_TRY(gpu_get(from_gpu ? from_device.device_id : id, &source) || gpu_enter(id, &gpu));
  int code = !from_gpu ? driver.upload(to, from, bytes)
             : !to_gpu ? driver.download(to, from, bytes)
                       : driver.copy(to, gpu->context, from, source->context, bytes);
  // The source may be another library's, which is free to reuse it once we return.
  if (code == 0 && from_gpu && to_gpu) code = driver.wait_for_stream(DEFAULT_STREAM);
  return gpu_leave(driver_check(code, id, "copy %zu bytes", bytes));
}

static int synchronize(int32_t id) {
  const Gpu *gpu;
  ANYRT_TRY(gpu_enter(id, &gpu));
  return gpu_leave(driver_check(driver.wait_for_context(), id, "finish its work"));
}

static const AnyrtDeviceTable table = {
    .size = sizeof table,
    .type = kDLCUDA,
    .allocate = allocate,
    .free = release,
    .copy = copy,
    .select = module_select,
    .synchronize = synchronize,
    .module_kind = "cuda",
    .load_module = module_load,
};

ANYRT_FUNCTION(Int, device_count) {
  *result = gpu_count();
  return 0;
}
ANYRT_DESCRIBE(device_count, 0, "How many GPUs there are; 0 if there is no working driver.");

ANYRT_FUNCTION(ArrayOf("str"), kernel_names, (Bytes, module)) {
  Payload payload;
  ANYRT_TRY(payload_read(module, &payload));
  AnyrtArray *names = NULL;
  int status = anyrt_array_new(payload.kernel_count, &names);
  for (size_t i = 0; status == 0 && i < payload.kernel_count; i++) {
    AnyrtSpan name = payload.kernels[i].name;
    status = anyrt_string_new(name.data, name.size, &names->values[i]);
  }
  free(payload.kernels);
  if (status == 0) {
    *result = names;
  } else {
    anyrt_release(names);
  }
  return status;
}
ANYRT_DESCRIBE(kernel_names, ANYRT_PURE, "The kernels in an embedded module. Needs no driver.");

ANYRT_SETUP() { return shape_register() || anyrt_device_register(&table) ? -1 : 0; }

ANYRT_PLUGIN(cuda, device_count, kernel_names);
