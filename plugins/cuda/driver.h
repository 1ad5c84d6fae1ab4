// The CUDA driver, opened on first use, and its devices. All work goes on the legacy default stream
// of a device's primary context, which other CUDA libraries in the process share.
#ifndef CUDA_DRIVER_H_
#define CUDA_DRIVER_H_

#include <anyrt/anyrt.h>

#define MOST_GPUS 64
#define DEFAULT_STREAM NULL

typedef struct PoolProperties {
  int allocation_type, handle_types, location_type, location_id;
  char unused[72];
} PoolProperties;

// Each entry is a field, its symbol and its parameters. Contexts, modules, functions, pools and
// device addresses are all pointer-sized, and each call returns 0 or an error code.
#define DRIVER_CALLS(X)                                                                           \
  X(init, cuInit, unsigned flags)                                                                 \
  X(version, cuDriverGetVersion, int *out)                                                        \
  X(error_name, cuGetErrorName, int code, const char **out)                                       \
  X(device_count, cuDeviceGetCount, int *out)                                                     \
  X(device, cuDeviceGet, int *out, int id)                                                        \
  X(attribute, cuDeviceGetAttribute, int *out, int attribute, int device)                         \
  X(retain_context, cuDevicePrimaryCtxRetain, void **out, int device)                             \
  X(push, cuCtxPushCurrent_v2, void *context)                                                     \
  X(pop, cuCtxPopCurrent_v2, void **out)                                                          \
  X(wait_for_context, cuCtxSynchronize, void)                                                     \
  X(wait_for_stream, cuStreamSynchronize, void *stream)                                           \
  X(new_pool, cuMemPoolCreate, void **out, const PoolProperties *properties)                      \
  X(set_pool, cuMemPoolSetAttribute, void *pool, int attribute, void *value)                      \
  X(allocate_in_pool, cuMemAllocFromPoolAsync, void **out, size_t size, void *pool, void *stream) \
  X(free_in_pool, cuMemFreeAsync, void *memory, void *stream)                                     \
  X(allocate, cuMemAlloc_v2, void **out, size_t size)                                             \
  X(free, cuMemFree_v2, void *memory)                                                             \
  X(upload, cuMemcpyHtoD_v2, void *to, const void *from, size_t size)                             \
  X(download, cuMemcpyDtoH_v2, void *to, const void *from, size_t size)                           \
  X(copy, cuMemcpyPeer, void *to, void *to_context, const void *from, void *from_context,         \
    size_t size)                                                                                  \
  X(load, cuModuleLoadData, void **out, const void *image)                                        \
  X(unload, cuModuleUnload, void *module)                                                         \
  X(function, cuModuleGetFunction, void **out, void *module, const char *name)                    \
  X(set_function, cuFuncSetAttribute, void *function, int attribute, int value)                   \
  X(launch, cuLaunchKernel, void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,    \
    unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream,    \
    void **parameters, void **extra)

#define DECLARE_CALL(field, symbol, ...) int (*field)(__VA_ARGS__);

typedef struct Driver {
  DRIVER_CALLS(DECLARE_CALL)
} Driver;

// Usable once any of the functions below has succeeded.
extern Driver driver;

typedef struct Gpu {
  void *context;
  void *pool;  // NULL if the device has no stream-ordered allocator
} Gpu;

// What a kernel must be compiled for.
typedef struct Target {
  int architecture;  // 90 for sm_90
  int cuda_major;    // the newest CUDA whose binaries the driver runs
} Target;

// 0 if there is no driver, or it does not start.
int gpu_count(void);

// These raise a RuntimeError that says whether the driver or the device is missing.
int gpu_target(int32_t id, Target *out);
int gpu_get(int32_t id, const Gpu **out);

// Driver calls go between these two, so a thread's own current context is never left changed.
// gpu_leave returns `status`.
int gpu_enter(int32_t id, const Gpu **out);
int gpu_leave(int status);

// Like gpu_enter, for destructors, which must leave the thread's error alone. The device has been
// used before. Gives NULL if the driver has shut down, and taken everything with it.
const Gpu *gpu_enter_to_release(int32_t id);

// Returns 0 if the driver's `code` is 0. Otherwise raises "cuda:<id> cannot <action>: <code>".
int driver_check(int code, int32_t id, const char *action, ...) ANYRT_PRINTF(3, 4);

#endif
