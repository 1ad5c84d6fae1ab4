// Runs the cases on standard input against a plugin, and prints each outcome: host PLUGIN PREFIX
#include <anyrt/anyrt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int64_t numbers[64];
static int due;  // destructors that have yet to run

static void destroyed(void *context) { due--; }

static int body(void *fails, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  return fails ? anyrt_raise("KeyError", "in the host") : anyrt_any_copy(args, result);
}

#define IS(name) (strcmp(kind, name) == 0)

static AnyrtAny make(const char *kind, const char *text) {
  int64_t n = atoll(text);
  static DLTensor tensor;
  AnyrtAny value = anyrt_any_none(), items[128];
  for (int i = 0; i < 128; i++) {
    items[i] = anyrt_any_int(IS("array") ? i : i % 2 ? -(i / 2) : i / 2);
  }
  tensor = (DLTensor){numbers, ANYRT_CPU, 1, anyrt_dtype(kDLInt, 64), numbers + (n & 63)};
  if (IS("int")) return anyrt_any_int(n);
  if (IS("bool")) return anyrt_any_bool(n);
  if (IS("float")) return anyrt_any_float(atof(text));
  if (IS("pointer")) return anyrt_any_pointer((void *)n);
  if (IS("dtype")) return anyrt_any_dtype(anyrt_dtype(kDLFloat, n));
  if (IS("device")) return anyrt_any_device(anyrt_device(kDLCUDA, n));
  if (IS("string")) return anyrt_any_string(text);
  if (IS("bare")) return anyrt_any_dltensor(&tensor);
  if (IS("bytes")) return anyrt_bytes_new(text, strlen(text), &value), value;
  if (IS("shape")) anyrt_shape_new(numbers, n, &value.as.shape);
  if (IS("array")) anyrt_array_from(items, n, &value.as.array);
  if (IS("map")) anyrt_map_new(items, n, &value.as.map);
  if (IS("error")) anyrt_raise(text, "as a value"), value.as.pointer = anyrt_error_fetch();
  if (IS("tensor")) due++, anyrt_tensor_wrap(&tensor, false, NULL, destroyed, &value.as.tensor);
  if (IS("opaque")) due++, anyrt_opaque_new(NULL, destroyed, &value.as.object);
  if (IS("function")) {
    due++, anyrt_function_new(text, NULL, NULL, 0, body, *text == 'f' ? numbers : NULL, destroyed,
                              &value.as.function);
  }
  return anyrt_any_object(value.as.object);
}

// The size of a container that holds what the table says; otherwise -1.
static int64_t size_of(AnyrtAny value) {
  int64_t i = 0;
  if (value.type == ANYRT_MAP) {
    for (const AnyrtAny *pair = NULL; (pair = anyrt_map_next(value.as.map, pair)); i++) {
      if (pair->as.i != i || anyrt_map_find(value.as.map, pair)->as.i != -i) return -1;
    }
    return i;
  }
  if (value.type == ANYRT_ARRAY) {
    while (i < (int64_t)value.as.array->size && value.as.array->values[i].as.i == i) i++;
    return i == (int64_t)value.as.array->size ? i : -1;
  }
  bool shape = value.type == ANYRT_SHAPE;
  i = shape ? (int64_t)value.as.shape->size : value.as.tensor->dl.shape[0];
  return memcmp(shape ? value.as.shape->values : value.as.tensor->dl.data, numbers, 8 * i) ? -1 : i;
}

static void show(AnyrtAny value, AnyrtAny last) {
  static const char *kinds[] = {"none",  "int",          "bool",          "float", "pointer",
                                "dtype", "device",       [11] = "string", "bytes", [65] = "string",
                                "bytes", [69] = "shape", "tensor",        "array", "map"};
  if (value.type > ANYRT_MAP || !kinds[value.type]) {
    puts(value.as.pointer == last.as.pointer ? "same" : "another object");
    return;
  }
  printf("%s:", kinds[value.type]);
  AnyrtSpan span = anyrt_any_span(&value);
  int64_t number = value.type == ANYRT_DTYPE    ? value.as.dtype.bits
                   : value.type == ANYRT_DEVICE ? value.as.device.device_id
                                                : value.as.i;
  if (span.data) {
    printf("%.*s", (int)span.size, span.data);
  } else if (value.type == ANYRT_FLOAT) {
    printf("%g", value.as.f);
  } else if (value.type) {
    printf("%" PRId64, value.type >= ANYRT_SHAPE ? size_of(value) : number);
  }
  puts("");
}

int main(int argc, char **argv) {
  for (int i = 0; i < 64; i++) numbers[i] = i;
  AnyrtModule *plugin;
  if (anyrt_module_load(argv[1], &plugin)) return puts(anyrt_error_message()), 1;
  for (char line[300], name[100]; fgets(line, sizeof line, stdin);) {
    snprintf(name, sizeof name, "%s.%s", argv[2], strtok(line, " \n"));
    AnyrtAny args[4] = {0}, result = anyrt_any_none();
    int32_t count = 0;
    for (char *word; (word = strtok(NULL, " \n"));) {
      char *colon = strchr(word, ':');
      *colon = '\0';
      args[count++] = make(word, colon + 1);
    }
    AnyrtFunction *function = NULL;
    bool failed =
        anyrt_registry_get(name, &function) || anyrt_function_call(function, args, count, &result);
    if (failed) printf("error:%s\n", anyrt_error_kind());
    AnyrtAny last = args[count ? count - 1 : 0];
    while (count) anyrt_any_release(&args[--count]);  // the result must stand alone
    if (!failed) show(result, last);
    anyrt_any_release(&result);
    anyrt_release(function);
    if (due) printf("%d destructors are due\n", due);
  }
  anyrt_release(plugin);
}
