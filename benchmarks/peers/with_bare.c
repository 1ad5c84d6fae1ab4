// METH_FASTCALL functions that do only their own job: the limit for any binding.
#include <Python.h>

#define FUNCTION(name) \
  static PyObject *name(PyObject *self, PyObject *const *args, Py_ssize_t count)

FUNCTION(nothing) { Py_RETURN_NONE; }

FUNCTION(add) {
  return PyLong_FromLongLong(PyLong_AsLongLong(args[0]) + PyLong_AsLongLong(args[1]));
}

FUNCTION(echo) {
  Py_ssize_t size;
  const char *text = PyUnicode_AsUTF8AndSize(args[0], &size);
  return PyUnicode_FromStringAndSize(text, size);
}

FUNCTION(call) { return PyObject_Vectorcall(args[0], args + 1, 1, NULL); }

FUNCTION(fail) {
  PyErr_SetString(PyExc_ValueError, "failed");
  return NULL;
}

FUNCTION(total) {
  long long sum = 0;
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(args[0]); i++) {
    sum += PyLong_AsLongLong(PyList_GET_ITEM(args[0], i));
  }
  return PyLong_FromLongLong(sum);
}

#define ENTRY(name) {#name, (PyCFunction)(void (*)(void))name, METH_FASTCALL}
static PyMethodDef methods[] = {ENTRY(nothing), ENTRY(add),   ENTRY(echo), ENTRY(call),
                                ENTRY(fail),    ENTRY(total), {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "with_bare", NULL, -1, methods};

PyMODINIT_FUNC PyInit_with_bare(void) { return PyModule_Create(&definition); }
