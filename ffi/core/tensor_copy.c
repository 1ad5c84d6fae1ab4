// Copying elements between layouts and devices.
#include <stdlib.h>
#include <string.h>

#include "core/device.h"
#include "core/tensor.h"

static char *first_element(const DLTensor *tensor) {
  return (char *)tensor->data + tensor->byte_offset;
}

static inline void copy_row(char *to, int64_t to_step, const char *from, int64_t from_step,
                            int64_t count, size_t size) {
  for (int64_t i = 0; i < count; i++) memcpy(to + i * to_step, from + i * from_step, size);
}

// Walks the non-empty `layout`, whose first element is at `strided`, in row-major order. It copies
// into `dense`, or with `scatter` out of it.
static void walk(const DLTensor *layout, char *strided, char *dense, bool scatter) {
  int64_t size = anyrt_dtype_size(layout->dtype), index[ANYRT_MAX_RANK] = {0};
  int32_t last = layout->ndim - 1, axis;
  int64_t count = layout->shape[last], step = layout->strides[last] * size;
  do {
    char *to = scatter ? strided : dense, *from = scatter ? dense : strided;
    int64_t to_step = scatter ? step : size, from_step = scatter ? size : step;
    if (step == size) {
      memcpy(to, from, (size_t)(count * size));
    } else if (size == 4) {  // a constant size lets the compiler inline the copy
      copy_row(to, to_step, from, from_step, count, 4);
    } else {
      copy_row(to, to_step, from, from_step, count, (size_t)size);
    }
    dense += count * size;
    for (axis = last - 1; axis >= 0 && ++index[axis] == layout->shape[axis]; axis--) {
      strided -= (layout->shape[axis] - 1) * layout->strides[axis] * size;
      index[axis] = 0;
    }
    if (axis >= 0) strided += layout->strides[axis] * size;
  } while (axis >= 0);
}

// Tables copy only runs of bytes, so strided device memory is walked in a host copy of its span.
static int walk_on_device(const DLTensor *layout, char *dense, bool scatter) {
  int64_t size = anyrt_dtype_size(layout->dtype), low = 0, high = size;
  for (int32_t i = 0; i < layout->ndim; i++) {
    int64_t reach = (layout->shape[i] - 1) * layout->strides[i] * size;
    *(reach < 0 ? &low : &high) += reach;
  }
  size_t span = (size_t)(high - low);
  char *start = first_element(layout) + low, *host = allocate(span, 1);
  int status = host ? device_copy(host, ANYRT_CPU, start, layout->device, span) : -1;
  if (status == 0) walk(layout, host - low, dense, scatter);
  if (status == 0 && scatter) status = device_copy(start, layout->device, host, ANYRT_CPU, span);
  free(host);
  return status;
}

int tensor_copy_into(const DLTensor *to, const DLTensor *from) {
  size_t bytes = (size_t)(anyrt_dltensor_size(from) * anyrt_dtype_size(from->dtype));
  if (bytes == 0) return 0;
  bool scatter = !dltensor_is_row_major(to);
  if (!scatter && dltensor_is_row_major(from)) {
    return device_copy(first_element(to), to->device, first_element(from), from->device, bytes);
  }
  const DLTensor *strided = scatter ? to : from, *dense = scatter ? from : to;
  if (dense->device.device_type != kDLCPU) {
    AnyrtTensor *host;
    ANYRT_TRY(anyrt_tensor_copy(from, ANYRT_CPU, &host));
    int status = tensor_copy_into(to, &host->dl);
    object_release(host);
    return status;
  }
  if (strided->device.device_type != kDLCPU) {
    return walk_on_device(strided, first_element(dense), scatter);
  }
  walk(strided, first_element(strided), first_element(dense), scatter);
  return 0;
}

int anyrt_tensor_copy(const DLTensor *source, DLDevice device, AnyrtTensor **out) {
  int64_t bytes;
  if (!dltensor_traits(source, &bytes)) return tensor_raise_malformed(source);
  AnyrtTensor *copy;
  ANYRT_TRY(anyrt_tensor_new(source->shape, (size_t)source->ndim, source->dtype, device, &copy));
  if (tensor_copy_into(&copy->dl, source) != 0) {
    object_release(copy);
    return -1;
  }
  *out = copy;
  return 0;
}
