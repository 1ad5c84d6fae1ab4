// A library shaped like TVM's, around the embedded modules in the file BLOB.
#include <anyrt/anyrt.h>

int TVMFFIEnvModLookupFromImports(void *context, const char *name, AnyrtFunction **out);
int TVMFFIFunctionCall(AnyrtFunction *function, AnyrtAny *args, int32_t count, AnyrtAny *result);
void *TVMBackendAllocWorkspace(int type, int id, uint64_t bytes, int code, int bits);
int TVMBackendFreeWorkspace(int type, int id, void *memory);

void *__tvm_ffi__library_ctx;

__asm__(
    ".pushsection .rodata\n"
    ".globl __tvm_ffi__library_bin\n"
    ".type __tvm_ffi__library_bin, %object\n"
    "__tvm_ffi__library_bin: .incbin \"" BLOB
    "\"\n"
    ".size __tvm_ffi__library_bin, . - __tvm_ffi__library_bin\n"
    ".popsection");

// Calls "subject", an embedded or a global function. A tensor is passed as the address of its data.
int __tvm_ffi_launch(void *self, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  (void)self;
  AnyrtAny passed[count + 1];
  for (int32_t i = 0; i < count; i++) {
    const DLTensor *tensor = anyrt_any_as_dltensor(&args[i]);
    passed[i] = tensor ? anyrt_any_pointer(tensor->data) : args[i];
  }
  AnyrtFunction *function;
  ANYRT_TRY(TVMFFIEnvModLookupFromImports(__tvm_ffi__library_ctx, "subject", &function));
  return TVMFFIFunctionCall(function, passed, count, result);
}

// Takes a workspace on a device, frees it, and returns where it was.
int __tvm_ffi_workspace(void *self, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  (void)self, (void)count;
  int type = (int)args[0].as.i;
  void *memory = TVMBackendAllocWorkspace(type, 0, (uint64_t)args[1].as.i, kDLFloat, 32);
  *result = anyrt_any_int((intptr_t)memory);
  return memory ? TVMBackendFreeWorkspace(type, 0, memory) : -1;
}
