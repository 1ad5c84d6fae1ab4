#include "core/shadow.h"

#include "core/hash.h"

static int hash_elements(const AnyrtTensor *tensor, uint64_t *out) {
  if (tensor->dl.device.device_type == kDLCPU) {
    *out = hash_bytes(tensor->dl.data, (size_t)((const Tensor *)tensor)->bytes);
    return 0;
  }
  AnyrtTensor *host;
  ANYRT_TRY(anyrt_tensor_copy(&tensor->dl, ANYRT_CPU, &host));
  hash_elements(host, out);
  object_release(host);
  return 0;
}

static size_t block_size(int32_t count) {
  return (size_t)count * (sizeof(AnyrtAny) + sizeof(uint64_t)) + 1;
}

static bool is_read_only(const AnyrtAny *tensor) {
  return tensor->type == ANYRT_TENSOR && anyrt_tensor_is_read_only(tensor->as.tensor);
}

int shadows_new(const AnyrtAny *args, int32_t count, Shadows *out) {
  AnyrtAny *passed = pool_allocate(block_size(count));
  if (!passed) return -1;
  for (int32_t i = 0; i < count; i++) passed[i] = args[i];
  *out = (Shadows){args, passed, (uint64_t *)(passed + count), count};
  return 0;
}

int shadows_open(Shadows *shadows, int32_t index) {
  const DLTensor *original = anyrt_any_as_dltensor(&shadows->originals[index]);
  AnyrtTensor *copy;
  ANYRT_TRY(anyrt_tensor_copy(original, original->device, &copy));
  shadows->args[index] = anyrt_any_object(copy);
  if (is_read_only(&shadows->originals[index])) {
    ((Tensor *)copy)->traits &= ~(uint32_t)TENSOR_WRITABLE;
  }
  return hash_elements(copy, &shadows->hashes[index]);
}

// An unchanged original is never written to: other threads may be reading it.
static int write_back(const Shadows *shadows, int32_t index, const char *function) {
  const AnyrtAny *original = &shadows->originals[index];
  const AnyrtTensor *copy = shadows->args[index].as.tensor;
  uint64_t hash;
  ANYRT_TRY(hash_elements(copy, &hash));
  if (hash == shadows->hashes[index]) return 0;
  if (!is_read_only(original)) return tensor_copy_into(anyrt_any_as_dltensor(original), &copy->dl);
  return anyrt_raise("ValueError", "%s writes to argument %d, which is read-only", function,
                     index + 1);
}

int shadows_close(Shadows *shadows, int status, const char *function, AnyrtAny *result) {
  for (int32_t i = 0; i < shadows->count; i++) {
    if (shadows->args[i].as.i == shadows->originals[i].as.i) continue;
    if (status == 0 && (status = write_back(shadows, i, function))) anyrt_any_release(result);
    object_release(shadows->args[i].as.object);
  }
  pool_free(shadows->args, block_size(shadows->count));
  return status;
}
