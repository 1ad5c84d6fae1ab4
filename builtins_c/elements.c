#include "elements.h"

#include <math.h>

const DLTensor *on_host(const DLTensor *tensor, AnyrtTensor **copy) {
  *copy = NULL;
  if (tensor->device.device_type == kDLCPU) return tensor;
  return anyrt_tensor_copy(tensor, ANYRT_CPU, copy) == 0 ? &(*copy)->dl : NULL;
}

int deliver_take(AnyrtTensor *tensor, DLDevice device, AnyrtAny *out) {
  AnyrtTensor *moved = tensor;
  if (device.device_type != kDLCPU) {
    int status = anyrt_tensor_copy(&tensor->dl, device, &moved);
    anyrt_release(tensor);
    ANYRT_TRY(status);
  }
  *out = anyrt_any_object(moved);
  return 0;
}

bool dtype_is_integer(DLDataType dtype) {
  return (dtype.code == kDLInt || dtype.code == kDLUInt || dtype.code == kDLBool) &&
         dtype.lanes == 1 &&
         (dtype.bits == 1 || dtype.bits == 8 || dtype.bits == 16 || dtype.bits == 32 ||
          dtype.bits == 64);
}

// Which bit patterns of a narrow float are not finite.
typedef enum Specials { LIKE_IEEE, ALL_ONES_IS_NAN, MINUS_ZERO_IS_NAN, ALL_FINITE } Specials;

static const struct Format {
  uint8_t code, bits, exponent_bits, fraction_bits, bias;
  Specials specials;
} formats[] = {
    {kDLFloat, 16, 5, 10, 15, LIKE_IEEE},
    {kDLBfloat, 16, 8, 7, 127, LIKE_IEEE},
    {kDLFloat8_e3m4, 8, 3, 4, 3, LIKE_IEEE},
    {kDLFloat8_e4m3, 8, 4, 3, 7, LIKE_IEEE},
    {kDLFloat8_e4m3b11fnuz, 8, 4, 3, 11, MINUS_ZERO_IS_NAN},
    {kDLFloat8_e4m3fn, 8, 4, 3, 7, ALL_ONES_IS_NAN},
    {kDLFloat8_e4m3fnuz, 8, 4, 3, 8, MINUS_ZERO_IS_NAN},
    {kDLFloat8_e5m2, 8, 5, 2, 15, LIKE_IEEE},
    {kDLFloat8_e5m2fnuz, 8, 5, 2, 16, MINUS_ZERO_IS_NAN},
    {kDLFloat8_e8m0fnu, 8, 8, 0, 127, ALL_ONES_IS_NAN},
    {kDLFloat6_e2m3fn, 6, 2, 3, 1, ALL_FINITE},
    {kDLFloat6_e3m2fn, 6, 3, 2, 3, ALL_FINITE},
    {kDLFloat4_e2m1fn, 4, 2, 1, 1, ALL_FINITE},
};

static const struct Format *format_of(DLDataType dtype) {
  for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
    if (formats[i].code == dtype.code && formats[i].bits == dtype.bits) return &formats[i];
  }
  return NULL;
}

// The bits of one number, if it is a C float or double; otherwise 0.
static int native_bits(DLDataType dtype) {
  int bits = dtype.code == kDLComplex ? dtype.bits / 2 : dtype.code == kDLFloat ? dtype.bits : 0;
  return (bits == 32 || bits == 64) && dtype.bits % 32 == 0 ? bits : 0;
}

int check_numeric(const char *function, DLDataType dtype) {
  if (dtype.lanes == 1 && (dtype_is_integer(dtype) || native_bits(dtype) || format_of(dtype))) {
    return 0;
  }
  return anyrt_raise("TypeError", "%s expects a tensor of numbers, got %s", function,
                     anyrt_dtype_name(dtype).text);
}

static uint64_t bits_at(const DLTensor *tensor, int64_t index) {
  switch (anyrt_dtype_size(tensor->dtype)) {
    case 1: return ((const uint8_t *)tensor->data)[index];
    case 2: return ((const uint16_t *)tensor->data)[index];
    case 4: return ((const uint32_t *)tensor->data)[index];
    default: return ((const uint64_t *)tensor->data)[index];
  }
}

int64_t integer_at(const DLTensor *tensor, int64_t index) {
  uint64_t bits = bits_at(tensor, index);
  if (tensor->dtype.code == kDLBool || tensor->dtype.bits == 1) return bits != 0;
  int unused = 64 - tensor->dtype.bits;
  return tensor->dtype.code == kDLUInt ? (int64_t)bits : (int64_t)(bits << unused) >> unused;
}

static double decode(const struct Format *format, unsigned bits) {
  unsigned sign_bit = 1u << (format->exponent_bits + format->fraction_bits),
           magnitude = bits & (sign_bit - 1);
  unsigned exponent = magnitude >> format->fraction_bits,
           fraction = magnitude - (exponent << format->fraction_bits);
  double sign = bits & sign_bit ? -1 : 1;
  if (format->specials == ALL_ONES_IS_NAN && magnitude == sign_bit - 1) return NAN;
  if (format->specials == MINUS_ZERO_IS_NAN && bits == sign_bit) return NAN;
  if (format->specials == LIKE_IEEE && exponent + 1 == 1u << format->exponent_bits) {
    return fraction ? NAN : sign * INFINITY;
  }
  bool subnormal = exponent == 0 && format->fraction_bits;
  return sign * ldexp(subnormal ? fraction : fraction + (1u << format->fraction_bits),
                      (int)exponent + subnormal - format->bias - format->fraction_bits);
}

double real_at(const DLTensor *tensor, int64_t index) {
  switch (native_bits(tensor->dtype)) {
    case 32: return ((const float *)tensor->data)[index];
    case 64: return ((const double *)tensor->data)[index];
    default: return decode(format_of(tensor->dtype), (unsigned)bits_at(tensor, index));
  }
}

uint64_t key_at(const DLTensor *tensor, int64_t index) {
  const uint64_t sign = (uint64_t)1 << 63;
  if (dtype_is_integer(tensor->dtype)) {
    return (uint64_t)integer_at(tensor, index) ^ (tensor->dtype.code == kDLUInt ? 0 : sign);
  }
  double real = real_at(tensor, index);
  if (isnan(real)) return UINT64_MAX;
  if (real == 0) return sign;
  uint64_t bits;
  memcpy(&bits, &real, sizeof bits);
  return bits & sign ? ~bits : bits | sign;
}

bool key_is_nan(DLDataType dtype, uint64_t key) {
  return key == UINT64_MAX && !dtype_is_integer(dtype);
}

int split_at_axis(const char *function, const DLTensor *tensor, int64_t axis, Split *out) {
  if (axis < -tensor->ndim || axis >= tensor->ndim) {
    return anyrt_raise("ValueError", "%s: a tensor of rank %d has no axis %" PRId64, function,
                       tensor->ndim, axis);
  }
  *out = (Split){(int32_t)(axis < 0 ? axis + tensor->ndim : axis), 1, 0, 1};
  out->extent = tensor->shape[out->axis];
  for (int32_t i = 0; i < tensor->ndim; i++) {
    if (i != out->axis) *(i < out->axis ? &out->before : &out->after) *= tensor->shape[i];
  }
  return 0;
}
