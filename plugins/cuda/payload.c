#include "payload.h"

#include <stdlib.h>
#include <string.h>

#include "text.h"

// After a read past the end, `rest.data` is NULL and every later read is empty.
static AnyrtSpan take(AnyrtSpan *rest, uint64_t count, size_t item_size) {
  if (!rest->data || count > rest->size / item_size) {
    *rest = (AnyrtSpan){NULL, 0};
    return (AnyrtSpan){"", 0};
  }
  AnyrtSpan taken = {rest->data, count * item_size};
  *rest = (AnyrtSpan){taken.data + taken.size, rest->size - taken.size};
  return taken;
}

static uint64_t take_count(AnyrtSpan *rest) {
  uint64_t count = 0;
  AnyrtSpan field = take(rest, 1, sizeof count);
  memcpy(&count, field.data, field.size);
  return count;
}

static AnyrtSpan take_vector(AnyrtSpan *rest, size_t item_size) {
  return take(rest, take_count(rest), item_size);
}

static bool equals(AnyrtSpan span, const char *text) {
  return span.size == strlen(text) && memcmp(span.data, text, span.size) == 0;
}

static void add_launch_tag(KernelInfo *kernel, AnyrtSpan tag) {
  static const char *const tags[LAUNCH_NUMBERS] = {"blockIdx.x",
                                                   "blockIdx.y",
                                                   "blockIdx.z",
                                                   "threadIdx.x",
                                                   "threadIdx.y",
                                                   "threadIdx.z",
                                                   "tirx.use_dyn_shared_memory"};
  uint8_t number = 0;
  while (number < LAUNCH_NUMBERS && !equals(tag, tags[number])) number++;
  if (number < LAUNCH_NUMBERS && kernel->launch_count < LAUNCH_NUMBERS) {
    kernel->launch[kernel->launch_count++] = number;
  } else {
    kernel->unsupported = tag.size ? tag : span_of("a launch tag with no name");
  }
}

static void take_kernel(AnyrtSpan *rest, KernelInfo *kernel) {
  kernel->name = take_vector(rest, 1);
  take_vector(rest, 1);  // the name again
  kernel->types = take_vector(rest, sizeof(DLDataType));
  for (uint64_t tags = take_count(rest); tags && rest->data; tags--) {
    add_launch_tag(kernel, take_vector(rest, 1));
  }
  AnyrtSpan marks = take_vector(rest, sizeof(int32_t));
  for (size_t i = 0; i < marks.size; i++) {
    if (marks.data[i]) kernel->unsupported = span_of("a tensor map as a parameter");
  }
}

int payload_read(AnyrtSpan bytes, Payload *out) {
  enum { SMALLEST_KERNEL = 5 * sizeof(uint64_t) };
  Payload payload = {.format = take_vector(&bytes, 1)};
  payload.kernel_count = take_count(&bytes);
  if (payload.kernel_count <= bytes.size / SMALLEST_KERNEL) {
    payload.kernels = calloc(payload.kernel_count + 1, sizeof(KernelInfo));
    if (!payload.kernels) return raise_no_memory();
    for (size_t i = 0; i < payload.kernel_count; i++) take_kernel(&bytes, &payload.kernels[i]);
    payload.code = take_vector(&bytes, 1);
  }
  if (!payload.kernels || !bytes.data || bytes.size) {
    anyrt_raise("ValueError", "the library's CUDA module is damaged, or of an unknown layout");
  } else if (!payload_is_source(&payload) && !equals(payload.format, "ptx") &&
             !equals(payload.format, "cubin") && !equals(payload.format, "fatbin")) {
    anyrt_raise("ValueError", "expected CUDA code as cuda, ptx, cubin or fatbin, got '%.*s'",
                SPAN_ARGUMENTS(payload.format));
  } else {
    *out = payload;
    return 0;
  }
  free(payload.kernels);
  return -1;
}

bool payload_is_source(const Payload *payload) { return equals(payload->format, "cuda"); }

size_t kernel_parameter_count(const KernelInfo *kernel) {
  return kernel->types.size / sizeof(DLDataType);
}

DLDataType kernel_parameter_type(const KernelInfo *kernel, size_t index) {
  DLDataType type;
  memcpy(&type, kernel->types.data + index * sizeof type, sizeof type);
  return type;
}
