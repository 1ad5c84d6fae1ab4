// The one handler that XLA calls for every adapter. A call has two attributes: "plan" is the name
// of a published plan, and "rank" is the rank of its first result without the axes that vmap added.
#include "module.h"

#include "elements.h"
#include "xla_abi.h"

enum { ATTRIBUTE_PLAN, ATTRIBUTE_RANK, ATTRIBUTE_COUNT };

// Compiled code may name a plan at any time, so the list only grows. Readers take no lock. A name
// is used, and not an address, since compiled code may be saved and run in another process.
typedef struct Published {
  const struct Published *next;
  const Plan *plan;
  XlaText name;
  PyObject *owner;  // of those two
} Published;

static const Published *newest;

PyObject *xla_publish(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *name;
  PyObject *capsule;
  if (!PyArg_ParseTuple(args, "sO", &name, &capsule) || !plan_in(capsule)) return NULL;
  Published *entry = malloc(sizeof *entry);
  if (!entry) return PyErr_NoMemory();
  *entry = (Published){NULL, plan_in(capsule), {name, strlen(name)}, Py_NewRef(args)};
  bool added = false;
  while (!added) {  // each failure sets `next` to the entry that is now the newest
    added = __atomic_compare_exchange_n(&newest, &entry->next, entry, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED);
  }
  Py_RETURN_NONE;
}

static const Plan *find_plan(const XlaText *name) {
  const Published *entry = __atomic_load_n(&newest, __ATOMIC_ACQUIRE);
  for (; entry; entry = entry->next) {
    if (entry->name.length != name->length) continue;
    if (memcmp(entry->name.data, name->data, name->length) == 0) return entry->plan;
  }
  return NULL;
}

static const DLDataType dtypes[] = {
    [XLA_PRED] = {kDLBool, 8, 1},
    [XLA_S8] = {kDLInt, 8, 1},
    [XLA_S16] = {kDLInt, 16, 1},
    [XLA_S32] = {kDLInt, 32, 1},
    [XLA_S64] = {kDLInt, 64, 1},
    [XLA_U8] = {kDLUInt, 8, 1},
    [XLA_U16] = {kDLUInt, 16, 1},
    [XLA_U32] = {kDLUInt, 32, 1},
    [XLA_U64] = {kDLUInt, 64, 1},
    [XLA_F16] = {kDLFloat, 16, 1},
    [XLA_F32] = {kDLFloat, 32, 1},
    [XLA_F64] = {kDLFloat, 64, 1},
    [XLA_C64] = {kDLComplex, 64, 1},
    [XLA_C128] = {kDLComplex, 128, 1},
    [XLA_BF16] = {kDLBfloat, 16, 1},
    [XLA_F8E5M2] = {kDLFloat8_e5m2, 8, 1},
    [XLA_F8E4M3FN] = {kDLFloat8_e4m3fn, 8, 1},
};

// Under vmap, every buffer starts with the same number of batch axes. Each has the extent of the
// results, or 1 if the buffer is not mapped along it.
typedef struct Batch {
  const Plan *plan;
  int64_t ndim;
  const int64_t *shape;
  const XlaBuffer *buffers[MOST_OPERANDS];
  Operand operands[MOST_OPERANDS];
} Batch;

static int raise_mismatch(const char *what) {
  return anyrt_raise("RuntimeError", "XLA's call of an adapter has unexpected %s", what);
}

static int read_buffers(const XlaValues *values, int count, const XlaBuffer **buffers) {
  if (!XLA_HAS(values, XlaValues, values) || values->count != count) {
    return raise_mismatch("operands");
  }
  for (int i = 0; i < count; i++) {
    buffers[i] = values->values[i];
    if (values->kinds[i] != XLA_BUFFER || !XLA_HAS(buffers[i], XlaBuffer, shape)) {
      return raise_mismatch("buffers");
    }
  }
  return 0;
}

static int read_operand(const Batch *batch, const XlaBuffer *buffer, Operand *operand) {
  int64_t ndim = buffer->ndim - batch->ndim;
  if (ndim < 0 || ndim > ANYRT_MAX_RANK) return raise_mismatch("ranks");
  for (int64_t axis = 0; axis < batch->ndim; axis++) {
    int64_t extent = buffer->shape[axis];
    if (extent != 1 && extent != batch->shape[axis]) return raise_mismatch("batch axes");
  }
  if ((size_t)buffer->dtype >= sizeof dtypes / sizeof *dtypes || !dtypes[buffer->dtype].bits) {
    return raise_mismatch("dtypes");
  }
  *operand = (Operand){.data = buffer->data, .dtype = dtypes[buffer->dtype], .ndim = (int32_t)ndim};
  if (ndim) operand->shape = buffer->shape + batch->ndim;
  return 0;
}

static int read_frame(const XlaFrame *frame, Batch *batch) {
  const XlaAttributes *attributes = &frame->attributes;
  if (!XLA_HAS(attributes, XlaAttributes, values) || attributes->count != ATTRIBUTE_COUNT ||
      attributes->kinds[ATTRIBUTE_PLAN] != XLA_STRING ||
      attributes->kinds[ATTRIBUTE_RANK] != XLA_SCALAR) {
    return raise_mismatch("attributes");
  }
  const XlaText *name = attributes->values[ATTRIBUTE_PLAN];
  const XlaScalar *rank = attributes->values[ATTRIBUTE_RANK];
  if (rank->dtype != XLA_S64) return raise_mismatch("attributes");
  const Plan *plan = find_plan(name);
  if (!plan) {
    return anyrt_raise("RuntimeError", "this process has no adapter '%.*s'; make it with to_jax",
                       (int)name->length, name->data);
  }
  int input_count = plan->input_count;
  ANYRT_TRY(read_buffers(&frame->arguments, input_count, batch->buffers));
  const XlaBuffer **results = &batch->buffers[input_count];
  ANYRT_TRY(read_buffers(&frame->results, plan->operand_count - input_count, results));
  batch->plan = plan;
  batch->ndim = results[0]->ndim - *(const int64_t *)rank->value;
  batch->shape = results[0]->shape;
  if (batch->ndim < 0) return raise_mismatch("ranks");
  for (int i = 0; i < plan->operand_count; i++) {
    ANYRT_TRY(read_operand(batch, batch->buffers[i], &batch->operands[i]));
  }
  // A number that is not traced comes as its bytes, since JAX would round it to 32 bits.
  for (int i = 0; i < plan->parameter_count; i++) {
    const Slot *slot = &plan->slots[i];
    if (slot->kind == SLOT_NUMBER && batch->operands[slot->input].ndim == 1) {
      batch->operands[slot->input].dtype = slot->dtype;
    }
  }
  return 0;
}

static int64_t step_along(const Batch *batch, int index, int64_t axis) {
  const XlaBuffer *buffer = batch->buffers[index];
  if (buffer->shape[axis] == 1) return 0;
  return elements_size(buffer->shape + axis + 1, (int32_t)(buffer->ndim - axis - 1),
                       anyrt_dtype_size(dtypes[buffer->dtype]));
}

// Runs the rows along the batch axes from `axis` on. The operands point to the first of those rows.
static int run_batch(const Batch *batch, const Operand *first, int64_t axis) {
  if (batch->ndim == 0) return plan_run(batch->plan, first, 1);
  const int count = batch->plan->operand_count;
  Operand operands[MOST_OPERANDS];
  for (int i = 0; i < count; i++) {
    operands[i] = first[i];
    operands[i].step = step_along(batch, i, axis);
  }
  if (axis == batch->ndim - 1) return plan_run(batch->plan, operands, batch->shape[axis]);
  for (int64_t row = 0; row < batch->shape[axis]; row++) {
    ANYRT_TRY(run_batch(batch, operands, axis + 1));
    for (int i = 0; i < count; i++) {
      if (operands[i].step) operands[i].data += operands[i].step;
    }
  }
  return 0;
}

static int describe_handler(const XlaApi *api, const XlaMetadataExtension *question) {
  if (!XLA_HAS(question, XlaMetadataExtension, metadata) ||
      !XLA_HAS(question->metadata, XlaMetadata, traits)) {
    return raise_mismatch("metadata");
  }
  // XLA refuses a handler that is newer than itself. What an older one lacks shows in the sizes.
  int minor = api ? api->version.minor : XLA_FIRST_MINOR;
  if (minor > XLA_MINOR) minor = XLA_MINOR;
  question->metadata->version =
      (XlaVersion){XLA_SIZE_THROUGH(XlaVersion, minor), NULL, XLA_MAJOR, minor};
  question->metadata->traits = 0;
  return 0;
}

static int serve(const XlaFrame *frame) {
  const XlaVersion *version = frame->api ? &frame->api->version : NULL;
  if (version && version->major != XLA_MAJOR) {
    return anyrt_raise("RuntimeError", "expected version %d of XLA's FFI, got %d.%d; upgrade anyrt",
                       XLA_MAJOR, version->major, version->minor);
  }
  if (!XLA_HAS(frame, XlaFrame, attributes)) return raise_mismatch("fields");
  for (const XlaExtension *extension = frame->extensions; extension; extension = extension->next) {
    if (extension->kind != XLA_METADATA_EXTENSION) continue;
    return describe_handler(frame->api, (const XlaMetadataExtension *)extension);
  }
  if (frame->stage != XLA_EXECUTE) return raise_mismatch("stages");
  Batch batch;
  ANYRT_TRY(read_frame(frame, &batch));
  return run_batch(&batch, batch.operands, 0);
}

// Returns XLA's error, or NULL.
static void *handle(const XlaFrame *frame) {
  if (serve(frame) == 0) return NULL;
  if (!frame->api) {  // its question is left unanswered, so XLA refuses the handler
    anyrt_release(anyrt_error_fetch());
    return NULL;
  }
  char *message;
  if (asprintf(&message, "%s: %s", anyrt_error_kind(), anyrt_error_message()) < 0) message = NULL;
  XlaErrorRequest request = {XLA_SIZE_THROUGH(XlaErrorRequest, code), NULL,
                             message ? message : anyrt_error_message(), XLA_UNKNOWN_ERROR};
  void *error = frame->api->new_error(&request);
  free(message);
  anyrt_release(anyrt_error_fetch());
  return error;
}

PyObject *xla_handler(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  return PyCapsule_New((void *)handle, NULL, NULL);
}
