// The base of pyruntime.Tensor: views for NumPy, the buffer protocol and DLPack capsules.
#include "numpy.h"

static AnyrtTensor *tensor_of(PyObject *self) { return ((Handle *)self)->value.as.tensor; }

static bool is_plain(const DLTensor *tensor) {
  return tensor->device.device_type == kDLCPU && format_of(tensor->dtype) >= 0;
}

// Whether the memory is borrowed from an array that may in turn be a view of a Tensor.
static bool may_extend_chain(const AnyrtTensor *tensor) {
  AnyrtAny value = anyrt_any_object(tensor_base(tensor));
  const Tensor *base = our_tensor(&value);
  if (base && (base->traits & TENSOR_WATCHED)) return true;
  if (likely(!base || base->destroy != release_python)) return false;
  return !Py_IS_TYPE(base->context, shared_load(&ndarray_type)) ||
         PyArray_BASE((PyArrayObject *)base->context);
}

// A new reference to the Tensor that a view of this one should hold.
static PyObject *memory_owner(PyObject *self) {
  if (may_extend_chain(tensor_of(self))) return PyObject_CallOneArg(hooks.memory_owner, self);
  return Py_NewRef(self);
}

static PyObject *to_numpy(PyObject *self, PyObject *Py_UNUSED(unused)) {
  PyObject *dtype = NULL;
  if (unlikely(!is_plain(&tensor_of(self)->dl))) {
    dtype = PyObject_CallMethod(self, "_numpy_dtype", NULL);  // or it says why there is none
    if (!dtype) return NULL;
  }
  PyObject *owner = memory_owner(self);
  PyObject *array = owner ? numpy_view(owner, tensor_of(self), dtype) : NULL;
  Py_XDECREF(owner);
  Py_XDECREF(dtype);
  return array;
}

static PyObject *is_borrowed(PyObject *self, void *Py_UNUSED(closure)) {
  return PyBool_FromLong(may_extend_chain(tensor_of(self)));
}

static PyObject *is_immutable(PyObject *self, void *Py_UNUSED(closure)) {
  const Tensor *tensor = our_tensor(&((Handle *)self)->value);
  return PyBool_FromLong(tensor && (tensor->traits & TENSOR_IMMUTABLE));
}

static int refuse_buffer(Py_buffer *view, const char *reason) {
  view->obj = NULL;
  PyErr_Format(PyExc_BufferError, "cannot view the tensor as a buffer: %s", reason);
  return -1;
}

// The order that a consumer needs, or 0 for any.
static char order_for(int flags) {
  if ((flags & PyBUF_STRIDES) != PyBUF_STRIDES) return 'C';
  if ((flags & PyBUF_C_CONTIGUOUS) == PyBUF_C_CONTIGUOUS) return 'C';
  if ((flags & PyBUF_F_CONTIGUOUS) == PyBUF_F_CONTIGUOUS) return 'F';
  if ((flags & PyBUF_ANY_CONTIGUOUS) == PyBUF_ANY_CONTIGUOUS) return 'A';
  return 0;
}

static int get_buffer(PyObject *self, Py_buffer *view, int flags) {
  const DLTensor *tensor = &tensor_of(self)->dl;
  bool read_only = anyrt_tensor_is_read_only(tensor_of(self));
  if (!is_plain(tensor)) return refuse_buffer(view, "its device or dtype has no buffer format");
  if (read_only && (flags & PyBUF_WRITABLE)) return refuse_buffer(view, "it is read-only");
  Py_ssize_t size = anyrt_dtype_size(tensor->dtype), step = size;
  Py_ssize_t *strides = PyMem_Malloc(2 * (size_t)tensor->ndim * sizeof *strides + 1);
  if (!strides) {
    view->obj = PyErr_NoMemory();
    return -1;
  }
  Py_ssize_t *shape = strides + tensor->ndim;  // the view may outlive this tensor
  for (int32_t i = tensor->ndim; i-- > 0; step *= tensor->shape[i]) {
    shape[i] = tensor->shape[i];
    strides[i] = tensor->strides ? tensor->strides[i] * size : step;
  }
  static char nothing[1];
  *view = (Py_buffer){.buf = tensor->data ? (char *)tensor->data + tensor->byte_offset : nothing,
                      .len = anyrt_dltensor_size(tensor) * size,
                      .itemsize = size,
                      .readonly = read_only,
                      .ndim = tensor->ndim,
                      .shape = shape,
                      .strides = strides,
                      .internal = strides};
  char order = order_for(flags);
  if (order && !PyBuffer_IsContiguous(view, order)) {
    PyMem_Free(strides);
    return refuse_buffer(view, "it is not contiguous");
  }
  if (flags & PyBUF_FORMAT) view->format = (char *)formats[format_of(tensor->dtype)].buffer_format;
  if ((flags & PyBUF_STRIDES) != PyBUF_STRIDES) view->strides = NULL;
  if (!(flags & PyBUF_ND)) {
    view->shape = NULL;
    view->ndim = 1;
  }
  if (view->ndim == 0) view->shape = view->strides = NULL;
  view->obj = memory_owner(self);
  if (!view->obj) PyMem_Free(strides);
  return view->obj ? 0 : -1;
}

static void release_buffer(PyObject *Py_UNUSED(self), Py_buffer *view) {
  PyMem_Free(view->internal);
}

// A consumer renames the capsule, and then owes the deleter's call itself.
static void destroy_capsule(PyObject *capsule) {
  if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
    DLManagedTensorVersioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    managed->deleter(managed);
  } else if (PyCapsule_IsValid(capsule, "dltensor")) {
    DLManagedTensor *managed = PyCapsule_GetPointer(capsule, "dltensor");
    managed->deleter(managed);
  }
}

// (versioned, is a copy)
static PyObject *to_capsule(PyObject *self, PyObject *args) {
  int versioned, copied;
  if (!PyArg_ParseTuple(args, "pp", &versioned, &copied)) return NULL;
  DLManagedTensorVersioned *managed = NULL;
  DLManagedTensor *legacy = NULL;
  if (versioned ? anyrt_tensor_to_dlpack(tensor_of(self), &managed)
                : bridge.tensor_to_legacy(tensor_of(self), &legacy)) {
    return raise_native_error();
  }
  if (managed && copied) managed->flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
  PyObject *capsule = managed ? PyCapsule_New(managed, "dltensor_versioned", destroy_capsule)
                              : PyCapsule_New(legacy, "dltensor", destroy_capsule);
  if (!capsule && managed) managed->deleter(managed);
  if (!capsule && legacy) legacy->deleter(legacy);
  return capsule;
}

// clang-format off
PyTypeObject TensorType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "pyruntime._native.Tensor",
    .tp_base = &HandleType,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_as_buffer = &(PyBufferProcs){get_buffer, release_buffer},
    .tp_methods = (PyMethodDef[]){
        {"numpy", to_numpy, METH_NOARGS, "numpy($self, /)\n--\n\nView the tensor as a NumPy array."},
        {"_capsule", to_capsule, METH_VARARGS},
        {0}},
    .tp_getset = (PyGetSetDef[]){{"_immutable", is_immutable}, {"_borrowed", is_borrowed}, {0}},
};
// clang-format on
