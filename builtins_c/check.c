// The checks of a function's arguments, and of casts, that the compiler emits.
#include "context.h"

static int raise_kind(const char *context, const char *wanted, const AnyrtAny *value) {
  return anyrt_raise("TypeError", "%s expects %s, got %s", context, wanted,
                     anyrt_any_type_key(value));
}

static int check_rank(const char *context, const char *what, int64_t wanted, int64_t rank) {
  if (wanted == -1 || wanted == rank) return 0;
  return anyrt_raise("ValueError", "%s expects a %s of rank %" PRId64 ", got rank %" PRId64,
                     context, what, wanted, rank);
}

static bool is_array(const AnyrtAny *value) {
  return value->type == ANYRT_ARRAY || value->type == ANYRT_LIST;
}

// The dtype may be left out, so the third argument is either it or the context.
ANYRT_PACKED_FUNCTION(
    check_tensor_info,
    "(value: Any, ndim: int, dtype: dtype | str | None, context: str | None = ...) -> None") {
  const char *context = context_of(&args[count - 1], "vm.builtin.check_tensor_info");
  const DLTensor *tensor = anyrt_any_as_dltensor(&args[0]);
  if (!tensor) return raise_kind(context, "a tensor", &args[0]);
  ANYRT_TRY(check_rank(context, "tensor", args[1].as.i, tensor->ndim));
  if (args[2].type == ANYRT_NONE || (count == 3 && args[2].type != ANYRT_DTYPE)) return 0;
  AnyrtName found = anyrt_dtype_name(tensor->dtype), name = anyrt_dtype_name(args[2].as.dtype);
  const char *wanted = args[2].type == ANYRT_DTYPE ? name.text : anyrt_any_span(&args[2]).data;
  // TVM 0.25 writes void for any dtype.
  if (strcmp(wanted, found.text) == 0 || strcmp(wanted, "void") == 0) return 0;
  return anyrt_raise("ValueError", "%s expects a tensor of dtype %s, got %s", context, wanted,
                     found.text);
}

ANYRT_FUNCTION(None, check_shape_info, (Any, value), (Int, ndim), (AnyOf("str | None"), context)) {
  const char *start = context_of(&context, "vm.builtin.check_shape_info");
  if (value.type == ANYRT_SHAPE) {
    return check_rank(start, "shape", ndim, (int64_t)value.as.shape->size);
  }
  bool all_ints = is_array(&value);
  for (size_t i = 0; all_ints && i < value.as.array->size; i++) {
    all_ints = value.as.array->values[i].type == ANYRT_INT;
  }
  if (!all_ints) return raise_kind(start, "a shape", &value);
  return check_rank(start, "shape", ndim, (int64_t)value.as.array->size);
}

ANYRT_FUNCTION(None, check_tuple_info, (Any, value), (Int, size), (AnyOf("str | None"), context)) {
  const char *start = context_of(&context, "vm.builtin.check_tuple_info");
  if (!is_array(&value)) return raise_kind(start, "a tuple", &value);
  if ((int64_t)value.as.array->size == size) return 0;
  return anyrt_raise("ValueError", "%s expects a tuple of %" PRId64 " items, got %zu", start, size,
                     value.as.array->size);
}

// As in TVM, only the family of the dtype counts.
ANYRT_FUNCTION(None, check_prim_value_info, (Any, value), (DType, dtype),
               (AnyOf("str | None"), context)) {
  bool integer = value.type == ANYRT_INT || value.type == ANYRT_BOOL, fits = false;
  if (dtype.code == kDLInt || dtype.code == kDLUInt || dtype.code == kDLBool) fits = integer;
  if (dtype.code == kDLFloat) fits = integer || value.type == ANYRT_FLOAT;
  if (dtype.code == kDLOpaqueHandle && dtype.bits) {
    fits = value.type == ANYRT_POINTER || value.type == ANYRT_NONE;
  }
  if (fits) return 0;
  return raise_kind(context_of(&context, "vm.builtin.check_prim_value_info"),
                    anyrt_dtype_name(dtype).text, &value);
}

ANYRT_FUNCTION(None, check_func_info, (Any, value), (AnyOf("str | None"), context)) {
  if (value.type == ANYRT_FUNCTION) return 0;
  return raise_kind(context_of(&context, "vm.builtin.check_func_info"), "a function", &value);
}

ANYRT_FUNCTION(None, check_string_info, (Any, value), (AnyOf("str | None"), context)) {
  if (value.type == ANYRT_STRING || value.type == ANYRT_SMALL_STRING ||
      value.type == ANYRT_C_STRING) {
    return 0;
  }
  return raise_kind(context_of(&context, "vm.builtin.check_string_info"), "a string", &value);
}

const Builtin check_builtins[] = {
    BUILTIN("vm.builtin.check_tensor_info", check_tensor_info, ANYRT_QUICK,
            "Checks a tensor's rank (-1 for any) and dtype (None for any)."),
    BUILTIN("vm.builtin.check_shape_info", check_shape_info, ANYRT_QUICK,
            "Checks a shape's rank (-1 for any)."),
    BUILTIN("vm.builtin.check_tuple_info", check_tuple_info, ANYRT_QUICK, "Checks a tuple's size."),
    BUILTIN("vm.builtin.check_prim_value_info", check_prim_value_info, ANYRT_QUICK,
            "Checks that a scalar is of a dtype's family."),
    BUILTIN("vm.builtin.check_func_info", check_func_info, ANYRT_QUICK,
            "Checks that a value is a function."),
    BUILTIN("vm.builtin.check_string_info", check_string_info, ANYRT_QUICK,
            "Checks that a value is a string."),
    {0},
};
