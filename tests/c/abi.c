// The public ABI. What is here may only ever be added to. It compiles as C11 and as C++17.
#include <anyrt/plugin.h>
#include <assert.h>

#define SIZE(Type, size) static_assert(sizeof(Type) == (size), #Type)
#define AT(Type, field, offset) static_assert(offsetof(Type, field) == (offset), #field)
#define IS(name, value) static_assert((name) == (value), #name)

// clang-format off
SIZE(AnyrtAny, 16); AT(AnyrtAny, type, 0); AT(AnyrtAny, small_size, 4); AT(AnyrtAny, as, 8);
SIZE(AnyrtSpan, 16); AT(AnyrtSpan, size, 8);
SIZE(AnyrtName, 40);
SIZE(AnyrtObject, 24); AT(AnyrtObject, type, 8); AT(AnyrtObject, deleter, 16);
SIZE(AnyrtShape, 40); AT(AnyrtShape, values, 24); AT(AnyrtShape, size, 32);
SIZE(AnyrtArray, 56); AT(AnyrtArray, values, 24); AT(AnyrtArray, size, 32);
AT(AnyrtArray, capacity, 40); AT(AnyrtArray, free_values, 48);
SIZE(AnyrtTensor, 72); AT(AnyrtTensor, dl, 24);
SIZE(AnyrtClass, 24); AT(AnyrtClass, destroy, 8); AT(AnyrtClass, type, 16);

// These two carry their size, and may grow.
AT(AnyrtVmOptions, size, 0); AT(AnyrtVmOptions, device, 8); AT(AnyrtVmOptions, libraries, 16);
AT(AnyrtVmOptions, library_count, 24);
AT(AnyrtDeviceTable, size, 0); AT(AnyrtDeviceTable, type, 8); AT(AnyrtDeviceTable, allocate, 16);
AT(AnyrtDeviceTable, free, 24); AT(AnyrtDeviceTable, copy, 32); AT(AnyrtDeviceTable, select, 40);
AT(AnyrtDeviceTable, synchronize, 48); AT(AnyrtDeviceTable, module_kind, 56);
AT(AnyrtDeviceTable, load_module, 64);

IS(ANYRT_NONE, 0); IS(ANYRT_INT, 1); IS(ANYRT_BOOL, 2); IS(ANYRT_FLOAT, 3); IS(ANYRT_POINTER, 4);
IS(ANYRT_DTYPE, 5); IS(ANYRT_DEVICE, 6); IS(ANYRT_DLTENSOR, 7); IS(ANYRT_C_STRING, 8);
IS(ANYRT_BYTE_SPAN, 9); IS(ANYRT_SMALL_STRING, 11); IS(ANYRT_SMALL_BYTES, 12); IS(ANYRT_OBJECT, 64);
IS(ANYRT_STRING, 65); IS(ANYRT_BYTES, 66); IS(ANYRT_ERROR, 67); IS(ANYRT_FUNCTION, 68);
IS(ANYRT_SHAPE, 69); IS(ANYRT_TENSOR, 70); IS(ANYRT_ARRAY, 71); IS(ANYRT_MAP, 72);
IS(ANYRT_LIST, 75); IS(ANYRT_DICT, 76); IS(ANYRT_OPAQUE, 128);
IS(ANYRT_QUICK, 1); IS(ANYRT_PURE, 2);

// DLPack. These must hold for its own header too.
SIZE(DLTensor, 48); AT(DLTensor, device, 8); AT(DLTensor, ndim, 16); AT(DLTensor, dtype, 20);
AT(DLTensor, shape, 24); AT(DLTensor, strides, 32); AT(DLTensor, byte_offset, 40);
SIZE(DLDevice, 8); AT(DLDevice, device_id, 4); AT(DLDataType, bits, 1); AT(DLDataType, lanes, 2);
SIZE(DLManagedTensor, 64); AT(DLManagedTensor, deleter, 56);
SIZE(DLManagedTensorVersioned, 80); AT(DLManagedTensorVersioned, deleter, 16);
AT(DLManagedTensorVersioned, flags, 24); AT(DLManagedTensorVersioned, dl_tensor, 32);
SIZE(DLPackExchangeAPI, 56); AT(DLPackExchangeAPI, managed_tensor_from_py_object_no_sync, 24);
AT(DLPackExchangeAPI, dltensor_from_py_object_no_sync, 40);
IS(kDLCPU, 1); IS(kDLCUDA, 2); IS(kDLVulkan, 7); IS(kDLExtDev, 12); IS(kDLAscend, 21);
IS(kDLFloat, 2); IS(kDLBool, 6); IS(kDLFloat8_e4m3fn, 10); IS(kDLFloat4_e2m1fn, 17); IS(kDLBcomplex, 18);
IS(DLPACK_FLAG_BITMASK_READ_ONLY, 1); IS(DLPACK_FLAG_BITMASK_IS_COPIED, 2);
IS(DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED, 4);
// clang-format on

typedef struct Thing {
  AnyrtObject object;
} Thing;

ANYRT_CLASS(Thing, NULL);
ANYRT_FUNCTION(Object(Thing), f, (Int, a), (TensorOf("float32"), b), (String, c, "")) {
  return ANYRT_NEW(Thing, result);
}
ANYRT_DESCRIBE(f, ANYRT_QUICK, "");
ANYRT_SETUP() { return 0; }
ANYRT_TEARDOWN() {}
ANYRT_PLUGIN(abi, f);
