#include "plan.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "call/call.h"
#include "elements.h"

// A row as the function sees it.
typedef struct View {
  DLTensor tensor;
  int64_t strides[ANYRT_MAX_RANK];
  const Operand *operand;
  char *scratch;  // a dense stand-in, if the function cannot have the row where it lies
} View;

static Layout row_of(const Operand *operand, int64_t row) {
  char *data = operand->data ? operand->data + row * operand->step : NULL;
  return (Layout){data, operand->strides};
}

static void copy_row(Layout to, Layout from, const Operand *like) {
  elements_copy(to, from, like->shape, like->ndim, anyrt_dtype_size(like->dtype));
}

// Gives the view the operand's own strides. False if the function cannot take those.
static bool view_in_place(View *view, bool needs_dense) {
  const Operand *operand = view->operand;
  int64_t item_size = anyrt_dtype_size(operand->dtype);
  // Sizes are powers of two, so one test covers the first row and the step to each other.
  if (((intptr_t)operand->data | operand->step) & (item_size - 1)) return false;
  for (int32_t axis = 0; operand->strides && axis < operand->ndim; axis++) {
    int64_t stride = operand->strides[axis];
    if (operand->shape[axis] <= 1 || stride == view->strides[axis] * item_size) continue;
    if (needs_dense || stride % item_size != 0) return false;
    view->strides[axis] = stride / item_size;
  }
  return true;
}

static void set_dense_strides(View *view) {
  int64_t stride = 1;
  for (int32_t axis = view->operand->ndim - 1; axis >= 0; axis--) {
    view->strides[axis] = stride;
    stride *= view->operand->shape[axis];
  }
}

static int view_open(View *view, const Plan *plan, const Slot *slot, const Operand *operands) {
  bool is_input = slot->output == NO_OPERAND;
  const Operand *operand = &operands[is_input ? slot->input : slot->output];
  view->operand = operand;
  view->tensor = (DLTensor){.device = ANYRT_CPU,
                            .ndim = operand->ndim,
                            .dtype = operand->dtype,
                            .shape = (int64_t *)operand->shape,
                            .strides = view->strides};
  set_dense_strides(view);
  bool overlaps = slot->input != NO_OPERAND && operands[slot->input].may_overlap;
  // A plain ufunc's `inplace` operand is a single number, and its output may be another's input.
  bool must_copy = is_input ? overlaps || plan->is_python : overlaps && operand->ndim == 0;
  if (!must_copy && view_in_place(view, slot->needs_dense)) return 0;

  set_dense_strides(view);
  int64_t size = elements_size(operand->shape, operand->ndim, anyrt_dtype_size(operand->dtype));
  view->scratch = malloc(size ? (size_t)size : 1);
  view->tensor.data = view->scratch;
  if (view->scratch) return 0;
  return anyrt_raise("MemoryError", "cannot allocate %" PRId64 " bytes to copy a tensor", size);
}

static int store_tensor(const DLTensor *tensor, const Operand *operand, int64_t row) {
  if (tensor->device.device_type != kDLCPU) {
    return anyrt_raise("TypeError", "expected a result on the CPU, got one on %s",
                       anyrt_device_name(tensor->device).text);
  }
  if (tensor->ndim != operand->ndim) {
    return anyrt_raise("ValueError", "expected a result of rank %d, got %d", operand->ndim,
                       tensor->ndim);
  }
  int64_t item_size = anyrt_dtype_size(operand->dtype);
  int64_t strides[ANYRT_MAX_RANK];
  for (int32_t axis = 0; axis < tensor->ndim; axis++) {
    if (tensor->shape[axis] != operand->shape[axis]) {
      return anyrt_raise("ValueError",
                         "expected a result with an extent of %" PRId64 " on axis %d, got %" PRId64,
                         operand->shape[axis], axis, tensor->shape[axis]);
    }
    if (tensor->strides) strides[axis] = tensor->strides[axis] * item_size;
  }
  if (anyrt_dltensor_size(tensor) == 0) return 0;
  Layout from = {(char *)tensor->data + tensor->byte_offset, tensor->strides ? strides : NULL};
  copy_row(row_of(operand, row), from, operand);
  return 0;
}

// The runtime has cast `result` to the declared type, from which the slots were made.
static int store_results(const Plan *plan, const AnyrtAny *result, const Operand *operands,
                         int64_t row) {
  for (int i = 0; i < plan->result_count; i++) {
    const Slot *slot = &plan->slots[plan->parameter_count + i];
    const Operand *operand = &operands[slot->output];
    AnyrtAny value = *result;
    if (plan->returns_tuple && result->type == ANYRT_SHAPE) {
      value = anyrt_any_int(result->as.shape->values[i]);
    } else if (plan->returns_tuple) {
      value = result->as.array->values[i];
    }
    if (slot->kind == SLOT_NUMBER) {
      ANYRT_TRY(number_store(value, operand->dtype, row_of(operand, row).data));
    } else {
      ANYRT_TRY(store_tensor(anyrt_any_as_dltensor(&value), operand, row));
    }
  }
  return 0;
}

// What the rows of one run share. Each list has the indices of the parameters that need a step.
typedef struct Rows {
  const Plan *plan;
  const Operand *operands;
  View *views;
  AnyrtAny args[MOST_OPERANDS];
  struct List {
    int count;
    uint8_t indices[MOST_OPERANDS];
  } numbers, uncopied, copied_inputs, copied_outputs;
} Rows;

static void list_add(struct List *list, int index) {
  list->indices[list->count++] = (uint8_t)index;
}

static int rows_open(Rows *rows) {
  for (int i = 0; i < rows->plan->parameter_count; i++) {
    const Slot *slot = &rows->plan->slots[i];
    View *view = &rows->views[i];
    rows->args[i] = slot->value;
    if (slot->kind == SLOT_NUMBER) list_add(&rows->numbers, i);
    if (slot->kind != SLOT_TENSOR) continue;
    ANYRT_TRY(view_open(view, rows->plan, slot, rows->operands));
    rows->args[i] = anyrt_any_dltensor(&view->tensor);
    if (!view->scratch) list_add(&rows->uncopied, i);
    if (slot->output == NO_OPERAND && view->scratch) {
      list_add(&rows->copied_inputs, i);
    } else if (slot->output != NO_OPERAND && (view->scratch || slot->input != NO_OPERAND)) {
      list_add(&rows->copied_outputs, i);
    }
  }
  return 0;
}

// Fills the views in a list with what the function may read.
static void copy_in(const Rows *rows, const struct List *list, int64_t row) {
  for (int i = 0; i < list->count; i++) {
    const View *view = &rows->views[list->indices[i]];
    int input = rows->plan->slots[list->indices[i]].input;
    if (input == NO_OPERAND) continue;
    Layout place = view->scratch ? (Layout){view->scratch, NULL} : row_of(view->operand, row);
    copy_row(place, row_of(&rows->operands[input], row), view->operand);
  }
}

static void copy_out(const Rows *rows, int64_t row) {
  for (int i = 0; i < rows->copied_outputs.count; i++) {
    const View *view = &rows->views[rows->copied_outputs.indices[i]];
    if (!view->scratch) continue;
    copy_row(row_of(view->operand, row), (Layout){view->scratch, NULL}, view->operand);
  }
}

// Every input is read before an output is written, since in a reduction the two are one.
static inline void enter_row(Rows *rows, int64_t row) {
  for (int i = 0; i < rows->numbers.count; i++) {
    int index = rows->numbers.indices[i];
    const Operand *operand = &rows->operands[rows->plan->slots[index].input];
    rows->args[index] = number_load(operand->data + row * operand->step, operand->dtype);
  }
  for (int i = 0; i < rows->uncopied.count; i++) {
    View *view = &rows->views[rows->uncopied.indices[i]];
    view->tensor.data = row_of(view->operand, row).data;
  }
  if (rows->copied_inputs.count) copy_in(rows, &rows->copied_inputs, row);
  if (rows->copied_outputs.count) copy_in(rows, &rows->copied_outputs, row);
}

// Consumes the result.
static inline int leave_row(const Rows *rows, int64_t row, const AnyrtAny *result) {
  if (rows->copied_outputs.count) copy_out(rows, row);
  int status = store_results(rows->plan, result, rows->operands, row);
  if (result->type < ANYRT_OBJECT) return status;
  if (status != 0) return anyrt_release_and_fail(result->as.object);
  anyrt_release(result->as.object);
  return 0;
}

// Whether a slot's values all need no cast. Fixed floats have been cast. An integer needs a look
// even if it has the declared dtype, since the parameter may be an enum.
static bool always_fits(const Slot *slot, const Operand *operands) {
  if (slot->kind == SLOT_TENSOR) return true;
  if (slot->kind == SLOT_FIXED) return slot->value.type == ANYRT_FLOAT;
  return slot->dtype.code == kDLFloat &&
         anyrt_dtype_equal(slot->dtype, operands[slot->input].dtype);
}

static bool row_fits_plainly(const FunctionSpec *spec, const Rows *rows) {
  const Node *parameter = spec->signature->first;
  for (int i = 0; parameter; parameter = parameter->next, i++) {
    if (always_fits(&rows->plan->slots[i], rows->operands)) continue;
    if (!type_fits_plainly(parameter, &rows->args[i])) return false;
  }
  return true;
}

// Checking tensors costs as much as a small kernel does. The views of all rows have one dtype,
// shape and layout, and need no conversion, so only those of the first row are checked.
static int rows_run(Rows *rows, int64_t row_count) {
  const int count = rows->plan->parameter_count;
  const Function *ours = function_of(rows->plan->function);
  const FunctionSpec *spec = ours ? &ours->spec : NULL;
  bool may_be_plain =
      spec && signature_has_parameters(spec->signature) && call_may_be_plain(spec, count);
  bool may_change = false;  // whether a later row may need a cast that the second does not
  for (int i = 0; i < rows->numbers.count; i++) {
    may_change |= !always_fits(&rows->plan->slots[rows->numbers.indices[i]], rows->operands);
  }
  bool is_plain = false;
  for (int64_t row = 0; row < row_count; row++) {
    enter_row(rows, row);
    if (row == 1 || (row > 1 && may_change)) {
      is_plain = may_be_plain && row_fits_plainly(spec, rows);
    }
    AnyrtAny result;
    if (is_plain) {
      ANYRT_TRY(call_run(spec, rows->args, count, NULL, &result));
    } else {
      ANYRT_TRY(anyrt_function_call(rows->plan->function, rows->args, count, &result));
    }
    ANYRT_TRY(leave_row(rows, row, &result));
  }
  return 0;
}

int plan_run(const Plan *plan, const Operand *operands, int64_t row_count) {
  View views[plan->parameter_count + 1];
  for (int i = 0; i < plan->parameter_count; i++) views[i].scratch = NULL;
  Rows rows;  // with no initializer, which would clear all the arrays
  rows.plan = plan;
  rows.operands = operands;
  rows.views = views;
  rows.numbers.count = rows.uncopied.count = 0;
  rows.copied_inputs.count = rows.copied_outputs.count = 0;
  int status = rows_open(&rows);
  if (status == 0) status = rows_run(&rows, row_count);
  for (int i = 0; i < plan->parameter_count; i++) {
    if (views[i].scratch) free(views[i].scratch);
  }
  return status;
}
