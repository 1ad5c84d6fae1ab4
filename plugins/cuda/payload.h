// The embedded module of kind "cuda" that TVM writes. docs/devices.md has its layout.
#ifndef CUDA_PAYLOAD_H_
#define CUDA_PAYLOAD_H_

#include <anyrt/anyrt.h>

// The numbers that a call passes after a kernel's own parameters.
enum { GRID_X, GRID_Y, GRID_Z, BLOCK_X, BLOCK_Y, BLOCK_Z, SHARED_BYTES, LAUNCH_NUMBERS };

typedef struct KernelInfo {
  AnyrtSpan name;
  AnyrtSpan types;  // an unaligned DLDataType for each parameter
  size_t launch_count;
  uint8_t launch[LAUNCH_NUMBERS];  // which number each trailing argument is
  AnyrtSpan unsupported;           // a feature that it needs and we lack; or empty
} KernelInfo;

// Its spans point into the bytes that were read.
typedef struct Payload {
  AnyrtSpan format;  // "cuda" for source, or else "ptx", "cubin" or "fatbin"
  AnyrtSpan code;
  KernelInfo *kernels;  // the caller frees this
  size_t kernel_count;
} Payload;

// Raises ValueError if the bytes are damaged.
int payload_read(AnyrtSpan bytes, Payload *out);

bool payload_is_source(const Payload *payload);

size_t kernel_parameter_count(const KernelInfo *kernel);
DLDataType kernel_parameter_type(const KernelInfo *kernel, size_t index);

#endif
