// Reading the elements of a tensor of any dtype, on any device.
#ifndef ANYRT_BUILTINS_ELEMENTS_H_
#define ANYRT_BUILTINS_ELEMENTS_H_

#include "builtins.h"

// A dense tensor that the host can read: `tensor` itself, or a copy that `*copy` then owns. Returns
// NULL with an error raised.
const DLTensor *on_host(const DLTensor *tensor, AnyrtTensor **copy);

// Moves a tensor made on the host to `device`. It is consumed.
int deliver_take(AnyrtTensor *tensor, DLDevice device, AnyrtAny *out);

bool dtype_is_integer(DLDataType dtype);  // bool counts

// Raises TypeError, naming `function`, unless the functions below understand `dtype`.
int check_numeric(const char *function, DLDataType dtype);

// A complex element is two numbers, and any other is one. The functions below index numbers.
static inline int64_t numbers_per_element(DLDataType dtype) {
  return dtype.code == kDLComplex ? 2 : 1;
}

// For integer dtypes. A uint64 comes as its bits.
int64_t integer_at(const DLTensor *tensor, int64_t index);

// For the others.
double real_at(const DLTensor *tensor, int64_t index);

// Keys order as the numbers do. The two zeros have one key, and all NaNs the highest.
uint64_t key_at(const DLTensor *tensor, int64_t index);
bool key_is_nan(DLDataType dtype, uint64_t key);

// Splits a tensor's elements into (before, extent, after) around `axis`, which may count from the
// end. Raises ValueError, naming `function`, if there is no such axis.
typedef struct Split {
  int32_t axis;
  int64_t before, extent, after;
} Split;
int split_at_axis(const char *function, const DLTensor *tensor, int64_t axis, Split *out);

#endif
