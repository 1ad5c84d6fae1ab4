// Arrays of other libraries become tensors, without a copy.
#include "numpy.h"

PyTypeObject *ndarray_type, *torch_type;

// Most callees do not keep a tensor, so its header is used again. The GIL guards the spares.
#define SPARE_RANK 6
static Tensor *spares[16];
int spare_tensor_count;

static Tensor *new_spare(void) {
  int64_t zeros[SPARE_RANK] = {0};
  DLTensor empty = {NULL, ANYRT_CPU, SPARE_RANK, {kDLInt, 8, 1}, zeros, NULL, 0};
  AnyrtTensor *tensor = NULL;
  if (bridge.tensor_wrap(&empty, 0, NULL, NULL, NULL, &tensor) != 0) raise_native_error();
  return (Tensor *)tensor;
}

void tensor_put_back(AnyrtTensor *tensor) {
  if (!is_sole_owner(tensor) || spare_tensor_count == COUNT_OF(spares)) {
    anyrt_release(tensor);
    return;
  }
  Tensor *spare = spares[spare_tensor_count++] = (Tensor *)tensor;
  spare->destroy = NULL;
  Py_DECREF(spare->context);
}

// Wraps memory that `owner` keeps alive.
static inline __attribute__((always_inline)) Packed wrap(PyObject *owner, const DLTensor *source,
                                                         bool writable, AnyrtAny *out) {
  uint32_t access = writable ? TENSOR_ACCESS : 0;
  int64_t bytes = 0;
  uint32_t traits = dltensor_traits(source, &bytes);
  if (unlikely(!traits || source->ndim > SPARE_RANK)) {
    AnyrtTensor *tensor;
    if (bridge.tensor_wrap(source, access, Py_NewRef(owner), release_python, NULL, &tensor) != 0)
      return raise_native_error(), PACK_FAILED;
    *out = anyrt_any_object(tensor);
    return OWNED;
  }
  Tensor *tensor = likely(spare_tensor_count) ? spares[--spare_tensor_count] : new_spare();
  if (!tensor) return PACK_FAILED;
  tensor_describe(tensor, source);
  tensor->traits = traits | access | TENSOR_PLAIN;
  tensor->bytes = bytes;
  tensor->context = Py_NewRef(owner);
  tensor->destroy = release_python;
  *out = anyrt_any_of(ANYRT_TENSOR, (intptr_t)tensor);
  return SPARE_TENSOR;
}

Packed pack_ndarray(PyObject *object, AnyrtAny *out) {
  PyArrayObject *array = (PyArrayObject *)object;
  int number = PyArray_TYPE(array), ndim = PyArray_NDIM(array);
  if (unlikely(number > NPY_HALF || !formats[number].dtype.bits || !PyArray_ISNOTSWAPPED(array)))
    return pack_through_hook(object, out);
  int64_t strides[ANYRT_MAX_RANK];
  DLTensor source = {PyArray_DATA(array), ANYRT_CPU, ndim, formats[number].dtype,
                     PyArray_DIMS(array), NULL,      0};
  if (likely(PyArray_IS_C_CONTIGUOUS(array)))
    return wrap(object, &source, PyArray_ISWRITEABLE(array), out);
  int64_t size = anyrt_dtype_size(source.dtype);
  for (int i = 0; i < ndim; i++) {
    // As in a field of a structured array. DLPack counts strides in elements.
    if (PyArray_STRIDE(array, i) % size && PyArray_DIM(array, i) > 1)
      return pack_through_hook(object, out);
    strides[i] = PyArray_STRIDE(array, i) / size;
  }
  source.strides = strides;
  return wrap(object, &source, PyArray_ISWRITEABLE(array), out);
}

// (array, dtype's bits): an array of unsigned ints as a tensor of a dtype of the same size.
PyObject *tensor_retyped(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *array;
  unsigned bits;
  AnyrtAny value;
  if (!numpy_import() || !PyArg_ParseTuple(args, "O!I", ndarray_type, &array, &bits) ||
      pack_owned(array, &value))
    return NULL;
  value.as.tensor->dl.dtype = anyrt_any_of(ANYRT_DTYPE, bits).as.dtype;
  return box(value);
}

// The DLPack exchange table of a type, or NULL.
static const DLPackExchangeAPI *find_table(PyTypeObject *type) {
  static PyObject *name;
  if (!name && !(name = PyUnicode_InternFromString("__dlpack_c_exchange_api__")))
    return PyErr_Clear(), NULL;
  PyObject *capsule = _PyType_Lookup(type, name);
  if (!capsule || !PyCapsule_IsValid(capsule, "dlpack_exchange_api")) return NULL;
  const DLPackExchangeAPIHeader *table = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
  while (table && table->version.major != DLPACK_MAJOR_VERSION) table = table->prev_api;
  return (const DLPackExchangeAPI *)table;
}

static const DLPackExchangeAPI *torch_table;
static PyObject *torch_is_neg;

static void notice_torch(PyTypeObject *type, const DLPackExchangeAPI *table) {
  PyObject *torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  PyObject *class = torch ? PyObject_GetAttrString(torch, "Tensor") : NULL;
  if (class && table->dltensor_from_py_object_no_sync && PyType_Check(class) &&
      PyType_IsSubtype(type, (PyTypeObject *)class) &&
      (torch_is_neg = PyObject_GetAttrString(class, "is_neg"))) {
    torch_type = (PyTypeObject *)Py_NewRef(class);
    torch_table = table;
  }
  Py_XDECREF(class);
  PyErr_Clear();
}

// torch's table ignores the bits that negate or conjugate a view, and orders no streams. Tensors
// for which that matters, and those that it refuses, are left to the hook.
static bool pack_torch(PyObject *object, AnyrtAny *out, Packed *packed) {
  DLTensor source;
  PyObject *negated = PyObject_Vectorcall(torch_is_neg, &object, 1, NULL);
  Py_XDECREF(negated);
  if (negated != Py_False || torch_table->dltensor_from_py_object_no_sync(object, &source) != 0)
    return PyErr_Clear(), false;
  if (source.device.device_type != kDLCPU || source.dtype.code == kDLComplex) return false;
  *packed = wrap(object, &source, true, out);
  return true;
}

bool pack_tensor(PyObject *object, AnyrtAny *out, Packed *packed) {
  PyTypeObject *type = Py_TYPE(object);
  if (type == torch_type) return pack_torch(object, out, packed);
  if (!ndarray_type && strcmp(type->tp_name, "numpy.ndarray") == 0) {
    *packed = numpy_import() ? pack_ndarray(object, out) : PACK_FAILED;
    return true;
  }
  const DLPackExchangeAPI *table = find_table(type);
  if (!table) return false;
  if (!torch_type) notice_torch(type, table);
  if (torch_type && PyType_IsSubtype(type, torch_type)) return pack_torch(object, out, packed);
  DLManagedTensorVersioned *managed;
  if (table->managed_tensor_from_py_object_no_sync(object, &managed) != 0)
    return PyErr_Clear(), false;
  AnyrtTensor *tensor;
  if (anyrt_tensor_take_dlpack(managed, &tensor) != 0)
    return raise_native_error(), *packed = PACK_FAILED, true;
  if (tensor->dl.device.device_type != kDLCPU) return anyrt_release(tensor), false;
  *out = anyrt_any_object(tensor);
  *packed = OWNED;
  return true;
}

PyObject *tensor_from_capsule(PyObject *Py_UNUSED(module), PyObject *capsule) {
  bool versioned = PyCapsule_IsValid(capsule, "dltensor_versioned");
  if (!versioned && !PyCapsule_IsValid(capsule, "dltensor")) {
    const char *name = PyCapsule_GetName(capsule);
    if (PyErr_Occurred())
      return PyErr_Format(PyExc_TypeError, "expected a DLPack capsule, got %s",
                          Py_TYPE(capsule)->tp_name);
    if (!name || !starts_with(name, "used_dltensor")) Py_RETURN_NONE;
    return PyErr_Format(PyExc_ValueError,
                        "this DLPack capsule has already been used; each can be consumed once");
  }
  void *managed = PyCapsule_GetPointer(capsule, versioned ? "dltensor_versioned" : "dltensor");
  PyCapsule_SetName(capsule, versioned ? "used_dltensor_versioned" : "used_dltensor");
  AnyrtTensor *tensor;
  int status = versioned ? anyrt_tensor_take_dlpack(managed, &tensor)
                         : bridge.tensor_take_legacy(managed, &tensor);
  return status ? raise_native_error() : box(anyrt_any_object(tensor));
}
