// One function for each thing that a plugin can do.
#include <anyrt/plugin.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

ANYRT_FUNCTION(Float, scale, (Float, x), (Int, times)) {
  *result = x * (double)times;
  return 0;
}
ANYRT_DESCRIBE(scale, ANYRT_QUICK | ANYRT_PURE, "Multiplies x.");

ANYRT_FUNCTION(String, greet, (String, name, "world"), (Bool, loud, false), (Int8, marks, 1)) {
  char text[400];
  int size = snprintf(text, sizeof text, "%s, %.100s%.*s", loud ? "HELLO" : "hello", name.data,
                      marks, "!!!!");
  return anyrt_string_new(text, (size_t)size, result);
}

ANYRT_FUNCTION(Any, echo, (Any, value)) { return anyrt_any_copy(&value, result); }

ANYRT_FUNCTION(String, type_key, (Any, value)) {
  *result = anyrt_any_string(anyrt_any_type_key(&value));
  return 0;
}

ANYRT_FUNCTION(Int32, narrow, (Int32, wide), (UInt8, byte, 0), (Float32, single, 0)) {
  *result = wide;
  return 0;
}

ANYRT_PACKED_FUNCTION(call, "(function: Function, *args: Any) -> Any") {
  return anyrt_function_call(args[0].as.function, args + 1, count - 1, result);
}

ANYRT_PACKED_FUNCTION(call_named, "(name: str, *args: Any) -> Any") {
  AnyrtFunction *function;
  ANYRT_TRY(anyrt_registry_get(anyrt_any_span(&args[0]).data, &function));
  int status = anyrt_function_call(function, args + 1, count - 1, result);
  anyrt_release(function);
  return status;
}

static bool is_row_major(const DLTensor *tensor) {
  int64_t step = 1;
  for (int32_t i = tensor->ndim; i-- > 0; step *= tensor->shape[i]) {
    if (tensor->strides[i] != step) return false;
  }
  return true;
}

// Passes its tensors on as bare DLTensors with an offset. Dense ones get no strides, as from a
// kernel.
ANYRT_PACKED_FUNCTION(call_bare, "(function: Function, *args: Any) -> Any") {
  AnyrtAny bare[16];
  DLTensor tensors[16];
  for (int32_t i = 1; i < count && i < 16; i++) {
    const DLTensor *tensor = anyrt_any_as_dltensor(&args[i]);
    bare[i] = tensor ? anyrt_any_dltensor(&tensors[i]) : args[i];
    if (!tensor) continue;
    tensors[i] = *tensor;
    if (is_row_major(tensor)) tensors[i].strides = NULL;
    tensors[i].data = (char *)tensor->data - 8;
    tensors[i].byte_offset = 8;
  }
  return anyrt_function_call(args[0].as.function, bare + 1, count - 1, result);
}

// What a C caller sees of a failure.
ANYRT_FUNCTION(String, catch_error, (Function, function)) {
  AnyrtAny value;
  if (anyrt_function_call(function, NULL, 0, &value) == 0) {
    return anyrt_raise("AssertionError", "it worked");
  }
  char text[2000];
  int size = snprintf(text, sizeof text, "%s: %.1800s", anyrt_error_kind(), anyrt_error_message());
  anyrt_release(anyrt_error_fetch());
  return anyrt_string_new(text, (size_t)size, result);
}

ANYRT_FUNCTION(None, fail, (String, kind), (String, message)) {
  return anyrt_raise(kind.data, "%s", message.data);
}

ANYRT_FUNCTION(None, fail_silently) { return -1; }

ANYRT_FUNCTION(Any, malformed, (Int32, type), (Int, bits)) {
  *result = anyrt_any_of(type, bits);
  return 0;
}

ANYRT_FUNCTION(Array, map, (Function, function), (Array, items)) {
  AnyrtArray *mapped;
  ANYRT_TRY(anyrt_array_new(items->size, &mapped));
  for (size_t i = 0; i < items->size; i++) {
    if (anyrt_function_call(function, &items->values[i], 1, &mapped->values[i]) != 0) {
      anyrt_release(mapped);
      return anyrt_error_add_note("while mapping item %zu", i);
    }
  }
  *result = mapped;
  return 0;
}

ANYRT_FUNCTION(MapOf("int, str"), invert, (MapOf("str, int"), map)) {
  AnyrtAny *pairs = calloc(2 * anyrt_map_size(map) + 1, sizeof *pairs), *to = pairs;
  if (!pairs) return anyrt_raise("MemoryError", "no room");
  for (const AnyrtAny *pair = NULL; (pair = anyrt_map_next(map, pair)); to += 2) {
    to[0] = pair[1], to[1] = pair[0];
  }
  int status = anyrt_map_new(pairs, anyrt_map_size(map), result);
  free(pairs);
  return status;
}

ANYRT_FUNCTION(Array, nest, (Int, depth)) {
  ANYRT_TRY(anyrt_array_new(0, result));
  while (depth--) {
    AnyrtAny inner = anyrt_any_object(*result);
    int status = anyrt_array_from(&inner, 1, result);
    anyrt_any_release(&inner);
    ANYRT_TRY(status);
  }
  return 0;
}

ANYRT_FUNCTION(None, add, (TensorOf("(n,), float32, dense"), a),
               (TensorOf("(n,), float32, dense"), b),
               (TensorOf("(n,), float32, dense, writable"), out)) {
  for (int64_t i = 0; i < out->shape[0]; i++) {
    ((float *)out->data)[i] = ((float *)a->data)[i] + ((float *)b->data)[i];
  }
  return 0;
}

ANYRT_FUNCTION(Int, address, (Tensor, tensor)) {
  *result = (intptr_t)tensor->data;
  return 0;
}

ANYRT_FUNCTION(Int, dense_address, (TensorOf("dense"), tensor)) {
  *result = (intptr_t)tensor->data;
  return 0;
}

ANYRT_FUNCTION(None, zero, (TensorOf("dense, writable"), out)) {
  int64_t size = anyrt_dltensor_size(out) * anyrt_dtype_size(out->dtype);
  if (size) memset(out->data, 0, (size_t)size);
  return 0;
}

ANYRT_FUNCTION(TensorOf("(n,), int64"), arange, (Int, n)) {
  ANYRT_TRY(anyrt_tensor_new(&n, 1, anyrt_dtype(kDLInt, 64), ANYRT_CPU, result));
  for (int64_t i = 0; i < n; i++) ((int64_t *)(*result)->dl.data)[i] = i;
  return 0;
}

typedef struct Job {
  AnyrtFunction *function;
  AnyrtAny result;
  AnyrtError *error;
} Job;

static void *run_job(void *context) {
  Job *job = context;
  if (anyrt_function_call(job->function, NULL, 0, &job->result) != 0) {
    job->error = anyrt_error_fetch();
  }
  return NULL;
}

ANYRT_FUNCTION(Any, on_thread, (Function, function)) {
  Job job = {function, anyrt_any_none(), NULL};
  pthread_t thread;
  pthread_create(&thread, NULL, run_job, &job);
  pthread_join(thread, NULL);
  *result = job.result;
  return job.error ? anyrt_error_raise_take(job.error) : 0;
}

static void *call_forever(void *function) {
  for (;;) {
    AnyrtAny value;
    if (anyrt_function_call(function, NULL, 0, &value) == 0) anyrt_any_release(&value);
  }
  return NULL;
}

ANYRT_FUNCTION(None, start_calling, (Function, function)) {
  pthread_t thread;
  pthread_create(&thread, NULL, call_forever, anyrt_retain(function));
  return pthread_detach(thread);
}

typedef struct Counter {
  AnyrtObject object;
  int64_t count;
  AnyrtFunction *on_destroy;
} Counter;

static void destroy_counter(void *self) {
  Job job = {((Counter *)self)->on_destroy, anyrt_any_none(), NULL};
  if (job.function) run_job(&job);
  anyrt_any_release(&job.result);
  anyrt_release(job.error);
  anyrt_release(job.function);
}

ANYRT_CLASS(Counter, destroy_counter);

ANYRT_FUNCTION(Object(Counter), counter, (Int, start, 0),
               (AnyOf("Function | None"), on_destroy, None)) {
  ANYRT_TRY(ANYRT_NEW(Counter, result));
  (*result)->count = start;
  (*result)->on_destroy = anyrt_retain(on_destroy.as.function);
  return 0;
}

ANYRT_FUNCTION(Int, Counter_add, (Object(Counter), self), (Int, amount, 1)) {
  *result = self->count += amount;
  return 0;
}
ANYRT_DESCRIBE(Counter_add, ANYRT_QUICK, "Adds to the count, and returns it.");

ANYRT_FUNCTION(Int, count_of, (Object(Counter), counter)) {
  *result = counter->count;
  return 0;
}

ANYRT_FUNCTION(Any, box, (Int, number)) {
  int64_t *cell = malloc(sizeof *cell);
  if (!cell) return anyrt_raise("MemoryError", "no room");
  *cell = number;
  AnyrtObject *opaque;
  ANYRT_TRY(anyrt_opaque_new(cell, free, &opaque));
  *result = anyrt_any_object(opaque);
  return 0;
}

ANYRT_FUNCTION(Int, unbox, (Any, box)) {
  const int64_t *cell = anyrt_opaque_get(&box, free);
  if (!cell) return anyrt_raise("TypeError", "expected a box, got %s", anyrt_any_type_key(&box));
  *result = *cell;
  return 0;
}

ANYRT_PLUGIN(demo, scale, greet, echo, type_key, narrow, call, call_named, call_bare, catch_error,
             fail, fail_silently, malformed, map, invert, nest, add, address, dense_address, zero,
             arange, on_thread, start_calling, counter, count_of, box, unbox);
