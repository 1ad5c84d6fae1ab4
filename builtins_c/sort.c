// The sorts that compiled kernels call by name. They are stable, and take NaN for the largest
// value.
#include "elements.h"

#define INPUT "dense, device=cpu"
#define OUTPUT "dense, writable, device=cpu"

typedef struct Sort {
  const char *name;
  const DLTensor *input, *values, *indices;  // either output may be NULL
  int64_t axis;
  bool ascending;
  int64_t k;              // how many to keep; below 1, all
  const DLTensor *valid;  // if not NULL, how many of each row to sort; the rest stay in place
} Sort;

typedef struct Ranked {
  uint64_t key;
  int64_t index;
  uint64_t element;  // a copy, since an output may be the input
} Ranked;

static int compare(const void *a, const void *b) {
  const Ranked *left = a, *right = b;
  if (left->key != right->key) return left->key < right->key ? -1 : 1;
  return (left->index > right->index) - (left->index < right->index);
}

static void store_index(const DLTensor *indices, int64_t at, int64_t index) {
  bool wide = indices->dtype.bits == 64;
  if (indices->dtype.code == kDLInt && wide) {
    ((int64_t *)indices->data)[at] = index;
  } else if (indices->dtype.code == kDLInt) {
    ((int32_t *)indices->data)[at] = (int32_t)index;
  } else if (wide) {
    ((double *)indices->data)[at] = (double)index;
  } else {
    ((float *)indices->data)[at] = (float)index;
  }
}

static int check_output(const Sort *sort, const DLTensor *output, Split split, int64_t kept) {
  bool fits = output->ndim == sort->input->ndim;
  for (int32_t i = 0; fits && i < output->ndim; i++) {
    fits = output->shape[i] == (i == split.axis ? kept : sort->input->shape[i]);
  }
  if (fits) return 0;
  return anyrt_raise("ValueError",
                     "%s expects an output with the input's shape, and %" PRId64 " along axis %d",
                     sort->name, kept, split.axis);
}

static int check(const Sort *sort, Split split, int64_t kept) {
  DLDataType dtype = sort->input->dtype;
  ANYRT_TRY(check_numeric(sort->name, dtype));
  if (dtype.code == kDLComplex) {
    return anyrt_raise("TypeError", "%s cannot order complex numbers", sort->name);
  }
  if (sort->values && !anyrt_dtype_equal(sort->values->dtype, dtype)) {
    return anyrt_raise("TypeError", "%s expects an output of %s, got %s", sort->name,
                       anyrt_dtype_name(dtype).text, anyrt_dtype_name(sort->values->dtype).text);
  }
  dtype = sort->indices ? sort->indices->dtype : anyrt_dtype(kDLInt, 64);
  if ((dtype.code != kDLInt && dtype.code != kDLFloat) || (dtype.bits != 32 && dtype.bits != 64) ||
      dtype.lanes != 1) {
    return anyrt_raise("TypeError",
                       "%s expects indices of int32, int64, float32 or float64, got %s", sort->name,
                       anyrt_dtype_name(dtype).text);
  }
  if (sort->valid && anyrt_dltensor_size(sort->valid) != split.before * split.after) {
    return anyrt_raise("ValueError", "%s expects %" PRId64 " counts, got %" PRId64, sort->name,
                       split.before * split.after, anyrt_dltensor_size(sort->valid));
  }
  if (sort->values) ANYRT_TRY(check_output(sort, sort->values, split, kept));
  return sort->indices ? check_output(sort, sort->indices, split, kept) : 0;
}

static void sort_row(const Sort *sort, Split split, int64_t row, int64_t kept, Ranked *ranked) {
  int64_t outer = row / split.after, inner = row % split.after,
          size = anyrt_dtype_size(sort->input->dtype);
  for (int64_t i = 0; i < split.extent; i++) {
    int64_t at = (outer * split.extent + i) * split.after + inner;
    ranked[i] =
        (Ranked){sort->ascending ? key_at(sort->input, at) : ~key_at(sort->input, at), i, 0};
    memcpy(&ranked[i].element, (const char *)sort->input->data + at * size, (size_t)size);
  }
  int64_t count = sort->valid ? integer_at(sort->valid, row) : split.extent;
  if (count > split.extent) count = split.extent;
  if (count > 0) qsort(ranked, (size_t)count, sizeof *ranked, compare);
  for (int64_t i = 0; i < kept; i++) {
    int64_t at = (outer * kept + i) * split.after + inner;
    Ranked item = i < split.extent ? ranked[i] : (Ranked){.index = -1};  // k may exceed the row
    if (sort->values) memcpy((char *)sort->values->data + at * size, &item.element, (size_t)size);
    if (sort->indices) store_index(sort->indices, at, item.index);
  }
}

static int run(Sort sort) {
  Split split;
  ANYRT_TRY(split_at_axis(sort.name, sort.input, sort.axis, &split));
  int64_t kept = sort.k < 1 ? split.extent : sort.k;
  ANYRT_TRY(check(&sort, split, kept));
  if (kept == 0 || split.before * split.after == 0) return 0;
  Ranked *ranked = allocate_items(split.extent, sizeof *ranked);
  if (!ranked) return -1;
  for (int64_t row = 0; row < split.before * split.after; row++) {
    sort_row(&sort, split, row, kept, ranked);
  }
  free(ranked);
  return 0;
}

ANYRT_FUNCTION(None, sort, (TensorOf(INPUT), input), (TensorOf(OUTPUT), output), (Int, axis),
               (Bool, ascending)) {
  return run((Sort){"tvm.contrib.sort.sort", input, output, NULL, axis, ascending, 0, NULL});
}

ANYRT_FUNCTION(None, argsort, (TensorOf(INPUT), input), (TensorOf(OUTPUT), output), (Int, axis),
               (Bool, ascending)) {
  return run((Sort){"tvm.contrib.sort.argsort", input, NULL, output, axis, ascending, 0, NULL});
}

ANYRT_FUNCTION(None, argsort_nms, (TensorOf(INPUT), input), (TensorOf("int32, " INPUT), counts),
               (TensorOf(OUTPUT), output), (Int, axis), (Bool, ascending)) {
  return run(
      (Sort){"tvm.contrib.sort.argsort_nms", input, NULL, output, axis, ascending, 0, counts});
}

// One or two outputs, then k, axis, which outputs they are, and ascending.
ANYRT_PACKED_FUNCTION(topk, "(input: Tensor[" INPUT "], output: Tensor[" OUTPUT
                            "], *rest: int | str | Tensor[" OUTPUT "]) -> None") {
  Sort sort = {.name = "tvm.contrib.sort.topk", .input = anyrt_any_as_dltensor(&args[0])};
  if (count != 6 && count != 7) {
    return anyrt_raise("TypeError", "%s takes 6 or 7 arguments, got %d", sort.name, count);
  }
  AnyrtSpan which;
  int64_t ascending;
  ANYRT_TRY(
      anyrt_cast_int(&args[count - 4], &sort.k) || anyrt_cast_int(&args[count - 3], &sort.axis) ||
      anyrt_cast_string(&args[count - 2], &which) || anyrt_cast_int(&args[count - 1], &ascending));
  sort.ascending = ascending;
  bool both = count == 7 && strcmp(which.data, "both") == 0;
  if (both || (count == 6 && strcmp(which.data, "values") == 0)) {
    sort.values = anyrt_any_as_dltensor(&args[1]);
  }
  if (both || (count == 6 && strcmp(which.data, "indices") == 0)) {
    sort.indices = anyrt_any_as_dltensor(&args[count - 5]);
  }
  if (both ? sort.indices != NULL : sort.values || sort.indices) return run(sort);
  return anyrt_raise(
      "ValueError", "%s expects two outputs and 'both', or one and 'values' or 'indices'; got '%s'",
      sort.name, which.data);
}

const Builtin sort_builtins[] = {
    BUILTIN("tvm.contrib.sort.sort", sort, 0, "Sorts along an axis, into the output."),
    BUILTIN("tvm.contrib.sort.argsort", argsort, 0,
            "Writes the indices that would sort along an axis."),
    BUILTIN("tvm.contrib.sort.argsort_nms", argsort_nms, 0,
            "Like argsort, for only the first counts[row] elements of each row."),
    BUILTIN("tvm.contrib.sort.topk", topk, 0,
            "Writes the first k of a sort: its values, its indices or both."),
    {0},
};
