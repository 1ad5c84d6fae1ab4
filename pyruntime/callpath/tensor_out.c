// The base of pyruntime.Tensor: views for NumPy, the buffer protocol and DLPack capsules.
#include "numpy.h"

static AnyrtTensor *tensor_of(PyObject *self) { return ((Handle *)self)->value.as.tensor; }

static bool is_plain(const DLTensor *tensor) {
  return tensor->device.device_type == kDLCPU && format_of(tensor->dtype) >= 0;
}

static PyObject *to_numpy(PyObject *self, PyObject *Py_UNUSED(unused)) {
  if (likely(is_plain(&tensor_of(self)->dl))) return numpy_view(self, tensor_of(self), NULL);
  PyObject *dtype =
      PyObject_CallMethod(self, "_numpy_dtype", NULL);  // or it says why there is none
  PyObject *array = dtype ? numpy_view(self, tensor_of(self), dtype) : NULL;
  Py_XDECREF(dtype);
  return array;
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
  Py_ssize_t *strides = PyMem_Malloc((size_t)tensor->ndim * sizeof *strides + 1);
  if (!strides) {
    view->obj = PyErr_NoMemory();
    return -1;
  }
  for (int32_t i = tensor->ndim; i-- > 0; step *= tensor->shape[i]) {
    strides[i] = tensor->strides ? tensor->strides[i] * size : step;
  }
  static char nothing[1];
  *view = (Py_buffer){.buf = tensor->data ? (char *)tensor->data + tensor->byte_offset : nothing,
                      .len = anyrt_dltensor_size(tensor) * size,
                      .itemsize = size,
                      .readonly = read_only,
                      .ndim = tensor->ndim,
                      .shape = tensor->shape,
                      .strides = strides,
                      .internal = strides};
  char order = order_for(flags);
  if (order && !PyBuffer_IsContiguous(view, order)) {
    PyMem_Free(strides);
    return refuse_buffer(view, "it is not contiguous");
  }
  if (flags & PyBUF_FORMAT) view->format = (char *)formats[format_of(tensor->dtype)].buffer_format;
  if ((flags & PyBUF_STRIDES) != PyBUF_STRIDES) view->strides = NULL;
  if (!(flags & PyBUF_ND)) view->shape = NULL, view->ndim = 1;
  view->obj = Py_NewRef(self);
  return 0;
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
};
// clang-format on
