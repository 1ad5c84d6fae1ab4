// Plain C for the TVM FFI ABI, with neither runtime's headers.
#include <stdint.h>

typedef struct {
  int32_t type, zero;
  int64_t bits;
} Any;

int TVMFFIFunctionCall(void *function, const Any *args, int32_t count, Any *result);
void TVMFFIErrorSetRaisedFromCStr(const char *kind, const char *message);

int __tvm_ffi_call(void *self, const Any *args, int32_t count, Any *result) {
  (void)self;
  if (count && args[0].type == 68) {
    return TVMFFIFunctionCall((void *)args[0].bits, args + 1, count - 1, result);
  }
  TVMFFIErrorSetRaisedFromCStr("TypeError", "expected a function");
  return -1;
}
