// Both tvm-ffi and anyrt load this one file.
#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>
#include <tvm/ffi/reflection/registry.h>

#include "work.h"

using namespace tvm::ffi;

struct Allocator {
  void AllocData(DLTensor *tensor) { tensor->data = fill(malloc(GetDataSize(*tensor))); }
  void FreeData(DLTensor *tensor) { free(tensor->data); }
};

static void nothing() {}
static int64_t add(int64_t a, int64_t b) { return a + b; }
static String echo(String text) { return text; }
static double arrays(TensorView a, TensorView b, TensorView out) {
  return add_first(a.data_ptr(), b.data_ptr(), out.data_ptr());
}
static Tensor make() {
  return Tensor::FromNDAlloc(Allocator(), {MADE_SIZE}, {kDLFloat, 32, 1}, {kDLCPU, 0});
}
static Any call(Function function, int64_t x) { return function(x); }
static void fail() { TVM_FFI_THROW(ValueError) << "failed"; }

static int64_t total(Array<int64_t> items) {
  int64_t sum = 0;
  for (int64_t item : items) sum += item;
  return sum;
}

TVM_FFI_DLL_EXPORT_TYPED_FUNC(nothing, nothing);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(add, add);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(echo, echo);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(arrays, arrays);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(make, make);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(call, call);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(fail, fail);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(total, total);
TVM_FFI_STATIC_INIT_BLOCK() { reflection::GlobalDef().def("peer.add", add); }
