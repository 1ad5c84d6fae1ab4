// Calls the entry points of tvm-ffi's C API that its C++ headers do not. Each function returns None
// if all went as that API says, so the file serves to check real tvm-ffi too.
#include <string.h>
#include <tvm/ffi/c_api.h>
#include <tvm/ffi/extra/c_env_api.h>

#define CASE(name) \
  int __tvm_ffi_##name(void *self, const TVMFFIAny *args, int32_t count, TVMFFIAny *result)
#define CHECK(condition)                                          \
  do {                                                            \
    if (!(condition)) {                                           \
      TVMFFIErrorSetRaisedFromCStr("AssertionError", #condition); \
      return -1;                                                  \
    }                                                             \
  } while (0)
#define TEXT(literal) (&(TVMFFIByteArray){literal, sizeof(literal) - 1})

static void count_down(void *counter) { --*(int *)counter; }

static int is(TVMFFIByteArray text, const char *wanted) {
  return text.size == strlen(wanted) && memcmp(text.data, wanted, text.size) == 0;
}

// What follows an object's header.
static void *cell(TVMFFIObjectHandle object) { return (TVMFFIObject *)object + 1; }

// Drops this thread's error, and says whether it was of this kind.
static int raised(const char *kind) {
  TVMFFIObjectHandle error;
  TVMFFIErrorMoveFromRaised(&error);
  int matches = error && is(((TVMFFIErrorCell *)cell(error))->kind, kind);
  TVMFFIObjectDecRef(error);
  return matches;
}

CASE(environment) {
  TVMFFIVersion version;
  TVMFFIGetVersion(&version);
  CHECK(version.major == TVM_FFI_VERSION_MAJOR && version.minor == TVM_FFI_VERSION_MINOR);
  CHECK(TVMFFIEnvGetStream(kDLCUDA, 0) == NULL);
  int32_t index;
  CHECK(TVMFFITypeKeyToIndex(TEXT("ffi.Tensor"), &index) == 0 && index == kTVMFFITensor);
  CHECK(TVMFFITypeKeyToIndex(TEXT("no.Such"), &index) != 0);
  raised("");
  return 0;
}

CASE(references) {
  int alive = 1;
  TVMFFIObjectHandle object;
  CHECK(TVMFFIObjectCreateOpaque(&alive, kTVMFFIOpaquePyObject, count_down, &object) == 0);
  CHECK(TVMFFIObjectIncRef(object) == 0 && TVMFFIObjectDecRef(object) == 0 && alive);
  CHECK(TVMFFIObjectDecRef(object) == 0 && !alive);
  return 0;
}

CASE(values) {
  TVMFFIAny value, bare = {.type_index = kTVMFFIDLTensorPtr, .v_ptr = &value};
  CHECK(TVMFFIAnyViewToOwnedAny(&bare, &value) == 0 && value.v_ptr == bare.v_ptr);
  CHECK(TVMFFIBytesFromByteArray(TEXT("abc"), &value) == 0);
  CHECK(value.type_index == kTVMFFISmallBytes && value.small_str_len == 3);
  CHECK(TVMFFIStringFromByteArray(TEXT("a longer text"), &value) == 0);
  CHECK(value.type_index == kTVMFFIStr &&
        is(*(TVMFFIByteArray *)cell(value.v_obj), "a longer text"));
  TVMFFIAny offered = {.type_index = kTVMFFIObjectRValueRef, .v_ptr = &value.v_obj}, taken;
  void *object = value.v_obj;
  CHECK(TVMFFIAnyViewToOwnedAny(&offered, &taken) == 0 && taken.v_ptr == object);
  TVMFFIObjectDecRef(value.v_obj);  // NULL if it was moved
  return TVMFFIObjectDecRef(taken.v_obj);
}

CASE(errors) {
  TVMFFIObjectHandle cause, error;
  CHECK(TVMFFIErrorCreate(TEXT("OSError"), TEXT("first"), TEXT(""), &cause) == 0);
  CHECK(TVMFFIErrorCreateWithCauseAndExtraContext(TEXT("KeyError"), TEXT("second"), TEXT(""), cause,
                                                  NULL, &error) == 0);
  TVMFFIErrorCell *fields = cell(error);
  fields->update_backtrace(error, TEXT("here"), kTVMFFIBacktraceUpdateModeAppend);
  CHECK(is(fields->message, "second") && fields->cause_chain == cause);
  TVMFFIErrorSetRaised(error);
  TVMFFIObjectDecRef(cause);
  TVMFFIObjectDecRef(error);
  CHECK(raised("KeyError") && !raised("KeyError"));
  return 0;
}

static int first_argument(void *self, const TVMFFIAny *args, int32_t count, TVMFFIAny *result) {
  return TVMFFIAnyViewToOwnedAny(args, result);
}

CASE(functions) {
  int alive = 1;
  TVMFFIObjectHandle function, found;
  CHECK(TVMFFIFunctionCreate(&alive, first_argument, count_down, &function) == 0);
  TVMFFIAny text, echoed = {0};
  CHECK(TVMFFIStringFromByteArray(TEXT("offered for the taking"), &text) == 0);
  void *object = text.v_obj;
  TVMFFIAny offered[] = {{.type_index = kTVMFFIObjectRValueRef, .v_ptr = &text.v_obj}, {0}};
  CHECK(TVMFFIFunctionCall(function, offered, 2, &echoed) == 0 && echoed.v_ptr == object);
  TVMFFIObjectDecRef(text.v_obj);
  TVMFFIObjectDecRef(echoed.v_obj);
  CHECK(TVMFFIFunctionSetGlobal(TEXT("entry.first"), function, 0) == 0);
  TVMFFIObjectDecRef(function);
  CHECK(TVMFFIFunctionGetGlobal(TEXT("entry.none"), &found) == 0 && !found);
  CHECK(TVMFFIFunctionCreate(NULL, first_argument, NULL, &function) == 0 && alive);
  CHECK(TVMFFIFunctionSetGlobal(TEXT("entry.first"), function, 1) == 0 && !alive);
  return TVMFFIObjectDecRef(function);
}

static void delete_legacy(DLManagedTensor *managed) { count_down(managed->manager_ctx); }

CASE(tensors) {
  static _Alignas(64) float data[4];
  int alive = 1;
  DLTensor layout = {data + 1, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, (int64_t[]){2}, (int64_t[]){2}};
  DLManagedTensor given = {layout, &alive, delete_legacy}, *legacy;
  TVMFFIObjectHandle tensor, view, again;
  // A tensor that is refused stays the caller's.
  CHECK(TVMFFITensorFromDLPack(&given, 64, 0, &tensor) != 0 && raised("RuntimeError") && alive);
  CHECK(TVMFFITensorFromDLPack(&given, 0, 1, &tensor) != 0 && raised("RuntimeError") && alive);
  CHECK(TVMFFITensorFromDLPack(&given, 4, 0, &tensor) == 0);
  layout.shape = (int64_t[]){1};
  CHECK(TVMFFITensorCreateUnsafeView(tensor, &layout, &view) == 0);
  DLManagedTensorVersioned *versioned;
  CHECK(TVMFFITensorToDLPackVersioned(view, &versioned) == 0);
  CHECK(TVMFFITensorFromDLPackVersioned(versioned, 0, 1, &again) == 0);
  CHECK(TVMFFITensorToDLPack(again, &legacy) == 0);
  TVMFFIObjectDecRef(tensor);
  TVMFFIObjectDecRef(view);
  TVMFFIObjectDecRef(again);
  CHECK(alive && legacy->dl_tensor.data == data + 1 && legacy->dl_tensor.shape[0] == 1);
  legacy->deleter(legacy);
  CHECK(!alive);
  return 0;
}

static int starts;
static int start(void **out) { return *out = &starts, starts++, 0; }
static int stop(void *handle) { return count_down(handle), 0; }

CASE(once) {
  void *slot = NULL;
  CHECK(TVMFFIHandleInitOnce(&slot, start) == 0 && TVMFFIHandleInitOnce(&slot, start) == 0);
  CHECK(slot == &starts && starts == 1);
  CHECK(TVMFFIHandleDeinitOnce(&slot, stop) == 0 && TVMFFIHandleDeinitOnce(&slot, stop) == 0);
  CHECK(!slot && starts == 0);
  return 0;
}
