// Ufuncs. They are made through NumPy's first interface for loops, which NumPy 1 has too, and which
// brings the usual rules of promotion.
#include "module.h"

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#include <fenv.h>
#include <numpy/arrayobject.h>
#include <numpy/ufuncobject.h>

#include "../../callpath/gil_held.h"

// NumPy 2.1 added a field. Its headers show that only to modules which give up older versions.
#define FIRST_VERSION_WITH_EXTENT_RULE 0x13
typedef struct NewerUfunc {
  PyUFuncObject older;
  int (*process_core_dims)(PyUFuncObject *ufunc, npy_intp *extents);
} NewerUfunc;
_Static_assert(sizeof(PyUFuncObject) == offsetof(PyUFuncObject, _loops) + sizeof(void *),
               "the new field follows _loops");

// The function for one set of dtypes.
typedef struct Loop {
  const PyUFuncObject *ufunc;
  const Plan *plan;
  DLDataType dtypes[MOST_OPERANDS];
} Loop;

// NumPy borrows the name, the doc string and the tables. The ufunc's `obj` is a tuple that has
// them.
enum { KEPT_ARGUMENTS, KEPT_TABLES, KEPT_EXTENT_RULE, KEPT_RECIPE };

// A loop cannot return an error. It sets an exception, and NumPy goes on calling it until the end.
static _Thread_local bool may_have_failed;

static bool has_failed(void) {
  if (!may_have_failed) return false;
  PyGILState_STATE gil = PyGILState_Ensure();
  may_have_failed = PyErr_Occurred();
  PyGILState_Release(gil);
  return may_have_failed;
}

static void fail(void) {
  PyGILState_STATE gil = PyGILState_Ensure();
  raise_native_error();
  PyGILState_Release(gil);
  may_have_failed = true;
  feclearexcept(FE_ALL_EXCEPT);  // or NumPy would warn of these while the exception is set
}

// NumPy warns of the floating-point flags that a loop leaves. Python code has dealt with its own.
static int run_rows(const Plan *plan, const Operand *operands, npy_intp rows) {
  if (!plan->is_python) return plan_run(plan, operands, rows);
  fexcept_t flags;
  fegetexceptflag(&flags, FE_ALL_EXCEPT);
  int status = plan_run(plan, operands, rows);
  fesetexceptflag(&flags, FE_ALL_EXCEPT);
  return status;
}

// `extents` has the number of rows, then each core dimension. `steps` has the step between the rows
// of each operand, then the core strides of each.
static void run_loop(char **data, const npy_intp *extents, const npy_intp *steps, void *context) {
  if (has_failed()) return;
  const Loop *loop = context;
  const PyUFuncObject *ufunc = loop->ufunc;
  const int count = ufunc->nargs;
  int core_count = 0;
  if (ufunc->core_enabled) {
    core_count = ufunc->core_offsets[count - 1] + ufunc->core_num_dims[count - 1];
  }
  int64_t shapes[core_count + 1];
  for (int i = 0; i < core_count; i++) shapes[i] = extents[1 + ufunc->core_dim_ixs[i]];

  Operand operands[MOST_OPERANDS];
  for (int i = 0; i < count; i++) {
    operands[i] = (Operand){data[i], steps[i], loop->dtypes[i]};
    if (ufunc->core_enabled) {
      operands[i].ndim = ufunc->core_num_dims[i];
      operands[i].shape = &shapes[ufunc->core_offsets[i]];
      operands[i].strides = &steps[count + ufunc->core_offsets[i]];
    } else {
      operands[i].may_overlap = true;
    }
  }
  // NumPy keeps the GIL for a few rows, but these may be long, or wait for another thread.
  PyThreadState *saved = !loop->plan->is_quick && gil_is_held() ? PyEval_SaveThread() : NULL;
  int status = run_rows(loop->plan, operands, extents[0]);
  if (saved) PyEval_RestoreThread(saved);
  if (status != 0) fail();
}

// Has Python fill in the extents that are arithmetic on others. Those not yet known are -1.
static int apply_extent_rule(PyUFuncObject *ufunc, npy_intp *extents) {
  PyObject *list = PyList_New(ufunc->core_num_dim_ix);
  for (int i = 0; list && i < ufunc->core_num_dim_ix; i++) {
    PyObject *extent = PyLong_FromSsize_t(extents[i]);
    if (!extent || PyList_SetItem(list, i, extent) != 0) Py_CLEAR(list);
  }
  if (!list) return -1;
  Py_XDECREF(PyObject_CallOneArg(PyTuple_GET_ITEM(ufunc->obj, KEPT_EXTENT_RULE), list));
  for (int i = 0; !PyErr_Occurred() && i < ufunc->core_num_dim_ix; i++) {
    extents[i] = PyLong_AsSsize_t(PyList_GET_ITEM(list, i));
  }
  Py_DECREF(list);
  return PyErr_Occurred() ? -1 : 0;
}

static bool read_loop(PyObject *pair, Loop *loop) {
  PyObject *plan, *dtypes;
  if (!PyArg_ParseTuple(pair, "OO!", &plan, &PyTuple_Type, &dtypes)) return false;
  loop->plan = plan_in(plan);
  for (int i = 0; loop->plan && i < loop->plan->operand_count; i++) {
    PyObject *bits = PyTuple_GetItem(dtypes, i);
    if (!bits || !parse_dtype(bits, &loop->dtypes[i])) return false;
  }
  return loop->plan;
}

// By default NumPy lets an output be the very array that is an input. A function may read an
// element after it has written that place, so these flags leave out OVERLAP_ASSUME_ELEMENTWISE.
static void separate_outputs(PyUFuncObject *ufunc) {
  for (int i = ufunc->nin; i < ufunc->nargs; i++) {
    ufunc->op_flags[i] = NPY_ITER_WRITEONLY | NPY_ITER_UPDATEIFCOPY | NPY_ITER_ALIGNED |
                         NPY_ITER_ALLOCATE | NPY_ITER_NO_BROADCAST | NPY_ITER_NO_SUBTYPE;
  }
}

PyObject *ufunc_new(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *name, *doc, *signature, *types;
  Py_ssize_t types_size;
  PyObject *pairs, *rule, *recipe;
  if (!PyArg_ParseTuple(args, "sszO!y#OO", &name, &doc, &signature, &PyTuple_Type, &pairs, &types,
                        &types_size, &rule, &recipe)) {
    return NULL;
  }
  if (!PyUFunc_API && (_import_array() != 0 || _import_umath() != 0)) return NULL;
  const int count = (int)PyTuple_GET_SIZE(pairs);
  size_t each = sizeof(Loop) + sizeof(PyUFuncGenericFunction) + sizeof(void *);
  PyObject *tables = PyByteArray_FromStringAndSize(NULL, count * (Py_ssize_t)each);
  PyObject *kept = tables ? Py_BuildValue("ONOO", args, tables, rule, recipe) : NULL;
  if (!kept) return NULL;
  Loop *loops = (Loop *)PyByteArray_AS_STRING(tables);
  PyUFuncGenericFunction *functions = (PyUFuncGenericFunction *)(loops + count);
  void **contexts = (void **)(functions + count);
  for (int i = 0; i < count; i++) {
    if (!read_loop(PyTuple_GET_ITEM(pairs, i), &loops[i])) goto fail;
    functions[i] = run_loop;
    contexts[i] = &loops[i];
  }
  const Plan *plan = loops[0].plan;
  PyUFuncObject *ufunc = (PyUFuncObject *)PyUFunc_FromFuncAndDataAndSignature(
      functions, contexts, (char *)types, count, plan->input_count,
      plan->operand_count - plan->input_count, PyUFunc_None, name, doc, 0, signature);
  if (!ufunc) goto fail;
  ufunc->obj = kept;
  for (int i = 0; i < count; i++) loops[i].ufunc = ufunc;
  if (ufunc->core_enabled) separate_outputs(ufunc);
  if (rule != Py_None && PyArray_GetNDArrayCFeatureVersion() >= FIRST_VERSION_WITH_EXTENT_RULE) {
    ((NewerUfunc *)ufunc)->process_core_dims = apply_extent_rule;
  }
  return (PyObject *)ufunc;

fail:
  Py_DECREF(kept);
  return NULL;
}

PyObject *ufunc_recipe(PyObject *Py_UNUSED(module), PyObject *object) {
  if (!PyUFunc_API || !PyObject_TypeCheck(object, &PyUFunc_Type)) Py_RETURN_NONE;
  const PyUFuncObject *ufunc = (PyUFuncObject *)object;
  if (ufunc->ntypes == 0 || !ufunc->functions || ufunc->functions[0] != run_loop) Py_RETURN_NONE;
  return Py_NewRef(PyTuple_GET_ITEM(ufunc->obj, KEPT_RECIPE));
}
