// Internal structures as plain values, for Python to format and reason about.
#include "bridge/parts.h"
#include "core/error.h"
#include "core/registry.h"
#include "vm/vm.h"

// Builds nested rows. After a failure every step does nothing, so only `finish` need be checked.
typedef struct Row {
  AnyrtArray *items;  // NULL after a failure
} Row;

static Row row_new(void) {
  Row row = {NULL};
  anyrt_array_new(0, &row.items);
  return row;
}

static void fail(Row *row) {
  anyrt_release(row->items);
  row->items = NULL;
}

static void add(Row *row, AnyrtAny value) {
  if (row->items && array_append(row->items, value) != 0) fail(row);
}

static void add_row(Row *row, Row inner) {
  if (inner.items) {
    add(row, anyrt_any_object(inner.items));
  } else {
    fail(row);
  }
  anyrt_release(inner.items);
}

static void add_span(Row *row, AnyrtSpan text) {
  AnyrtAny string = anyrt_any_none();
  if (anyrt_string_new(text.data, text.size, &string) != 0) fail(row);
  add(row, string);
  any_release(&string);
}

static Row row_of(const AnyrtAny *values, size_t count) {
  Row row = {NULL};
  anyrt_array_from(values, count, &row.items);
  return row;
}

#define ROW(...) row_of((AnyrtAny[]){__VA_ARGS__}, COUNT_OF(((AnyrtAny[]){__VA_ARGS__})))

static int finish(Row row, AnyrtAny *out) {
  if (row.items) *out = anyrt_any_object(row.items);
  return row.items ? 0 : -1;
}

// [kind, flags, traits, ndim, dtype, device type, device id, number, default, name, label,
// children, result]
static Row type_row(const Node *node) {
  Row row = ROW(anyrt_any_int(node->kind), anyrt_any_int(node->flags), anyrt_any_int(node->traits),
                anyrt_any_int(node->ndim),
                node->dtype.lanes ? anyrt_any_dtype(node->dtype) : anyrt_any_string("void"),
                anyrt_any_int(node->device.device_type), anyrt_any_int(node->device.device_id),
                anyrt_any_int(node->number), node->fallback);
  add_span(&row, node->name);
  add_span(&row, node->label);
  Row children = row_new();
  for (const Node *child = node->first; child; child = child->next) {
    add_row(&children, type_row(child));
  }
  add_row(&row, children);
  if (node->result) {
    add_row(&row, type_row(node->result));
  } else {
    add(&row, anyrt_any_none());
  }
  return row;
}

int describe_type(const AnyrtType *type, AnyrtAny *out) {
  return finish(type_row(type->root), out);
}

// [name, doc, flags, type or None]
static Row spec_row(const FunctionSpec *spec) {
  Row row = ROW(anyrt_any_string(spec->name), anyrt_any_string(spec->doc ? spec->doc : ""),
                anyrt_any_int(spec->flags));
  if (spec->signature) {
    add_row(&row, type_row(spec->signature));
  } else {
    add(&row, anyrt_any_none());
  }
  return row;
}

// [spec, the module or VM that it is from, whether it is a bound method, closure]. The last is
// None, or [function, captured values].
int describe_function(const AnyrtFunction *function, AnyrtAny *out) {
  const AnyrtFunction *method = method_target(function);
  FunctionSpec spec = function_spec(method ? method : function);
  const Function *ours = function_of(function);
  AnyrtAny origin = anyrt_any_object(ours ? ours->keeper : NULL);
  Row row = row_new();
  add_row(&row, spec_row(&spec));
  add(&row, origin.type == TYPE_MODULE || origin.type == TYPE_VM ? origin : anyrt_any_none());
  add(&row, anyrt_any_bool(method));
  const AnyrtArray *captured;
  const AnyrtFunction *target = closure_target(function, &captured);
  if (target) {
    add_row(&row, ROW(anyrt_any_object(target), anyrt_any_object(captured)));
  } else {
    add(&row, anyrt_any_none());
  }
  return finish(row, out);
}

// [path, origin, name, digest, size, is a plugin, has kernels, has an executable, exports, global
// names, device code]. An export is [name, kind, spec], and device code is [kind, size].
int describe_module(AnyrtModule *module, AnyrtAny *out) {
  Row row = ROW(anyrt_any_string(module->path), anyrt_any_string(module->origin),
                anyrt_any_string(module->name), anyrt_any_int((int64_t)module->digest),
                anyrt_any_int((int64_t)module->image.size), anyrt_any_bool(module->is_plugin),
                anyrt_any_bool(module->has_kernels), anyrt_any_bool(module->executable));
  Row exports = row_new(), names = row_new(), embedded = row_new();
  for (size_t i = 0; i < module->export_count; i++) {
    const Export *export = &module->exports[i];
    Row entry = ROW(anyrt_any_string(export->name), anyrt_any_int(export->kind));
    add_row(&entry, spec_row(&export->spec));
    add_row(&exports, entry);
  }
  if (names.items && registry_list_owned(&module->object, names.items) != 0) fail(&names);
  for (size_t i = 0; i < module->embedded_count; i++) {
    const Embedded *code = &module->embedded[i];
    add_row(&embedded, ROW(anyrt_any_string(code->kind),
                           anyrt_any_int((int64_t)anyrt_any_span(&code->payload).size)));
  }
  add_row(&row, exports);
  add_row(&row, names);
  add_row(&row, embedded);
  return finish(row, out);
}

// The payload of each embedded module, in the order of describe_module.
int describe_device_code(AnyrtModule *module, AnyrtAny *out) {
  Row row = row_new();
  for (size_t i = 0; i < module->embedded_count; i++) add(&row, module->embedded[i].payload);
  return finish(row, out);
}

static void add_words(Row *row, const int64_t *words, size_t count) {
  AnyrtSpan bytes = {(const char *)words, count * sizeof *words};
  add(row, anyrt_any_of(ANYRT_BYTE_SPAN, (intptr_t)&bytes));
}

// [routines, constants, instruction starts, words]; the last two are the bytes of int64s. A routine
// is [kind, name, start, end, parameter count, register count, parameter names].
int describe_executable(AnyrtModule *module, AnyrtAny *out) {
  const Executable *executable = (const Executable *)module->executable;
  if (!executable) {
    return anyrt_raise("ValueError", "'%s' holds no executable", module_label(module));
  }
  Row row = row_new(), routines = row_new();
  for (size_t i = 0; i < executable->routine_count; i++) {
    const Routine *routine = &executable->routines[i];
    add_row(&routines,
            ROW(anyrt_any_int(routine->kind), anyrt_any_string(routine->name),
                anyrt_any_int(routine->start), anyrt_any_int(routine->end),
                anyrt_any_int(routine->parameter_count), anyrt_any_int(routine->register_count),
                anyrt_any_object(routine->parameters)));
  }
  add_row(&row, routines);
  add(&row, anyrt_any_object(executable->constants));
  add_words(&row, executable->starts, executable->instruction_count);
  add_words(&row, executable->words, executable->word_count);
  return finish(row, out);
}

// Who would provide each import, in order: [module or None, whether it is a function of that
// module's executable, whether it is the registry's].
int describe_imports(AnyrtModule *module, const AnyrtArray *libraries, AnyrtAny *out) {
  const Executable *executable = (const Executable *)module->executable;
  Row row = row_new();
  for (size_t i = 0; executable && i < executable->routine_count; i++) {
    if (executable->routines[i].kind != ROUTINE_IMPORT) continue;
    Provider provider = link_find(module, libraries, executable->routines[i].name);
    add_row(&row, ROW(anyrt_any_object(provider.module), anyrt_any_bool(provider.runs),
                      anyrt_any_bool(provider.registered)));
    anyrt_release(provider.registered);
  }
  return finish(row, out);
}

// [module, device, libraries]
int describe_vm(AnyrtVm *vm, AnyrtAny *out) {
  return finish(ROW(anyrt_any_object(vm->module), anyrt_any_device(vm->device),
                    anyrt_any_object(vm->libraries)),
                out);
}

// [the keys of the class and its ancestors, the names of the members], for `object` or else `key`.
int describe_class(const char *key, const void *object, AnyrtAny *out) {
  const Class *class = object ? class_at(anyrt_any_object(object).type) : class_find(span_of(key));
  if (!class) return anyrt_raise("KeyError", "no loaded plugin defines the class '%s'", key);
  Row row = row_new(), keys = ROW(anyrt_any_string(class->key.data)), names = row_new();
  for (int32_t depth = class->depth; depth-- > 0;) {
    add(&keys, anyrt_any_string(class->ancestors[depth]->key.data));
  }
  if (names.items && (object || !class->keeper) && class_list_members(class, names.items) != 0) {
    fail(&names);
  }
  add_row(&row, keys);
  add_row(&row, names);
  return finish(row, out);
}
