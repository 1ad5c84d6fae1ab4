// The DLPack 1.x protocol. This file shares the official header's include guard and declares the
// same names, so a source file may include both, in either order.
#ifndef DLPACK_DLPACK_H_
#define DLPACK_DLPACK_H_

#include <stddef.h>
#include <stdint.h>

#define DLPACK_MAJOR_VERSION 1
#define DLPACK_MINOR_VERSION 4
#define DLPACK_FLAG_BITMASK_READ_ONLY 1UL
#define DLPACK_FLAG_BITMASK_IS_COPIED 2UL
#define DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED 4UL
#define DLPACK_DLL
#ifdef __cplusplus
#define DLPACK_EXTERN_C extern "C"
#else
#define DLPACK_EXTERN_C
#endif

typedef struct {
  uint32_t major, minor;
} DLPackVersion;

typedef enum {
  kDLCPU = 1,
  kDLCUDA,
  kDLCUDAHost,
  kDLOpenCL,
  kDLVulkan = 7,
  kDLMetal,
  kDLVPI,
  kDLROCM,
  kDLROCMHost,
  kDLExtDev,
  kDLCUDAManaged,
  kDLOneAPI,
  kDLWebGPU,
  kDLHexagon,
  kDLMAIA,
  kDLTrn,
  kDLTPU,
  kDLTPUHost,
  kDLAscend,
} DLDeviceType;

typedef struct {
  DLDeviceType device_type;
  int32_t device_id;
} DLDevice;

typedef enum {
  kDLInt,
  kDLUInt,
  kDLFloat,
  kDLOpaqueHandle,
  kDLBfloat,
  kDLComplex,
  kDLBool,
  kDLFloat8_e3m4,
  kDLFloat8_e4m3,
  kDLFloat8_e4m3b11fnuz,
  kDLFloat8_e4m3fn,
  kDLFloat8_e4m3fnuz,
  kDLFloat8_e5m2,
  kDLFloat8_e5m2fnuz,
  kDLFloat8_e8m0fnu,
  kDLFloat6_e2m3fn,
  kDLFloat6_e3m2fn,
  kDLFloat4_e2m1fn,
  kDLBcomplex,
} DLDataTypeCode;

typedef struct {
  uint8_t code, bits;
  uint16_t lanes;
} DLDataType;

// The first element is at data + byte_offset. Strides count elements; NULL means row-major.
typedef struct {
  void *data;
  DLDevice device;
  int32_t ndim;
  DLDataType dtype;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} DLTensor;

typedef struct DLManagedTensor {
  DLTensor dl_tensor;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensor *);
} DLManagedTensor;

typedef struct DLManagedTensorVersioned {
  DLPackVersion version;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensorVersioned *);
  uint64_t flags;
  DLTensor dl_tensor;
} DLManagedTensorVersioned;

// The table through which a Python tensor type is exchanged without calling Python.
typedef int (*DLPackManagedTensorAllocator)(DLTensor *, DLManagedTensorVersioned **, void *,
                                            void (*)(void *, const char *, const char *));
typedef int (*DLPackManagedTensorFromPyObjectNoSync)(void *, DLManagedTensorVersioned **);
typedef int (*DLPackManagedTensorToPyObjectNoSync)(DLManagedTensorVersioned *, void **);
typedef int (*DLPackDLTensorFromPyObjectNoSync)(void *, DLTensor *);
typedef int (*DLPackCurrentWorkStream)(DLDeviceType, int32_t, void **);

typedef struct DLPackExchangeAPIHeader {
  DLPackVersion version;
  struct DLPackExchangeAPIHeader *prev_api;
} DLPackExchangeAPIHeader;

typedef struct DLPackExchangeAPI {
  DLPackExchangeAPIHeader header;
  DLPackManagedTensorAllocator managed_tensor_allocator;
  DLPackManagedTensorFromPyObjectNoSync managed_tensor_from_py_object_no_sync;
  DLPackManagedTensorToPyObjectNoSync managed_tensor_to_py_object_no_sync;
  DLPackDLTensorFromPyObjectNoSync dltensor_from_py_object_no_sync;
  DLPackCurrentWorkStream current_work_stream;
} DLPackExchangeAPI;

#endif
