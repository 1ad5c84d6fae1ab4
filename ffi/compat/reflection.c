// Global functions, and classes with their members.
#include "compat/reflection.h"

#include <stdlib.h>

#include "base/error.h"
#include "call/registry.h"
#include "value/value.h"

int registration_status(int status) {
  Staging *staging = staging_current();
  if (status == 0 || !staging) return status;
  if (!staging->failure) staging->failure = anyrt_error_fetch();
  return 0;
}

void *allocate_for_good(size_t count, size_t size) {
  static void **blocks;
  void **block = allocate(1, 2 * sizeof(void *) + count * size);
  if (!block) return NULL;
  runtime_lock();
  *block = blocks;
  blocks = block;
  runtime_unlock();
  return block + 2;
}

int keep_text(AnyrtSpan *text) {
  char *copy = allocate_for_good(text->size + 1, 1);
  if (!copy) return -1;
  if (text->size) memcpy(copy, text->data, text->size);
  text->data = copy;
  return 0;
}

// Adds `item` to one of a class's tables, whose capacities are powers of two.
static void *add_to_table(void **table, int32_t *count, const void *item, size_t size) {
  size_t used = (size_t)*count;
  if ((used & (used - 1)) == 0) {
    void *grown = allocate_for_good(used ? 2 * used : 1, size);
    if (!grown) return NULL;
    if (used) memcpy(grown, *table, used * size);
    *table = grown;
  }
  void *added = memcpy((char *)*table + used * size, item, size);
  *count += 1;
  return added;
}

static int add_global(const MethodInfo *info, int override) {
  MethodInfo kept = *info;
  ANYRT_TRY(keep_text(&kept.name));
  ANYRT_TRY(keep_text(&kept.doc));
  // A wrapper gives the function a name for its errors.
  FunctionSpec spec = function_spec(info->method.as.function);
  spec.name = kept.name.data;
  spec.doc = kept.doc.data;
  AnyrtFunction *named;
  ANYRT_TRY(function_new(&spec, info->method.as.object, &named));
  int status = anyrt_registry_set(spec.name, named, override);
  object_release(named);
  return status;
}

static int set_global_from_info(const MethodInfo *info, int override) {
  return registration_status(add_global(info, override));
}

static int set_global(const AnyrtSpan *name, AnyrtFunction *function, int override) {
  return set_global_from_info(&(MethodInfo){.name = *name, .method = anyrt_any_object(function)},
                              override);
}

static int32_t get_or_allocate_index(const AnyrtSpan *key, int32_t fixed_type, int32_t depth,
                                     int32_t child_slots, int32_t may_overflow,
                                     int32_t parent_type) {
  (void)depth;
  (void)may_overflow;
  if (fixed_type >= 0 && class_at(fixed_type)) return fixed_type;
  Staging *staging = staging_current();
  const Class *class = class_find(*key);
  // A reloaded class may have another layout, so it gets another index.
  if (class && !(staging && class->load && class->load == staging->replaced_load)) {
    return class->type;
  }
  Class *parent = class_at(parent_type);
  if (!parent) return -2;
  // Every plugin defines the support classes of tvm-ffi's headers, so those belong to none.
  bool shared = key->size > 4 && memcmp(key->data, "ffi.", 4) == 0;
  class = class_new(*key, parent, child_slots, staging && !shared ? staging->load : 0, false);
  if (staging && !shared) staging->defines_classes = true;
  registration_status(class ? 0 : -1);
  return class ? class->type : ANYRT_OBJECT;
}

static int key_to_index(const AnyrtSpan *key, int32_t *out) {
  const Class *class = class_find(*key);
  if (!class) return anyrt_raise("KeyError", "no class has the key '%.*s'", SPAN_ARGS(*key));
  *out = class->type;
  return 0;
}

Class *class_to_describe(int32_t type) {
  const Staging *staging = staging_current();
  Class *class = type >= TYPE_FIRST_DYNAMIC ? class_at(type) : NULL;
  return class && (!staging || class->load == staging->load) ? class : NULL;
}

int class_add_reflected(Class *class, const char *name, MemberKind kind, FunctionSpec spec) {
  char *full = allocate_for_good(class->key.size + strlen(name) + 2, 1);
  if (!full) return -1;
  char *end = stpcpy(full, class->key.data);
  *end = '.';
  strcpy(end + 1, name);
  spec.name = full;
  return class_add_member(class, (Member){name, kind, spec});
}

static int add_method(Class *class, MethodInfo info) {
  ANYRT_TRY(keep_text(&info.name));
  ANYRT_TRY(keep_text(&info.doc));
  ANYRT_TRY(keep_text(&info.metadata));
  if (!add_to_table(&class->methods, &class->method_count, &info, sizeof info)) return -1;
  FunctionSpec spec = function_spec(object_retain(info.method.as.function));
  spec.doc = info.doc.data;
  return class_add_reflected(class,
                             span_is(info.name, "__ffi_init__") ? "__init__" : info.name.data,
                             info.flags & IS_STATIC ? MEMBER_STATIC : MEMBER_METHOD, spec);
}

static int register_method(int32_t type, const MethodInfo *info) {
  Class *class = class_to_describe(type);
  if (!class) return 0;
  return registration_status(add_method(class, *info));
}

static int get_field(void *context, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  (void)count;
  const FieldInfo *field = context;
  return field->get((char *)args[0].as.object + field->offset, result);
}

int set_field(void *context, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  (void)count;
  const FieldInfo *field = context;
  void *address = (char *)args[0].as.object + field->offset;
  if (!(field->flags & SETTER_IS_FUNCTION)) return field->set(address, &args[1]);
  return anyrt_function_call(field->setter, (AnyrtAny[]){anyrt_any_pointer(address), args[1]}, 2,
                             result);
}

static int add_field(Class *class, FieldInfo info) {
  ANYRT_TRY(keep_text(&info.name));
  ANYRT_TRY(keep_text(&info.doc));
  ANYRT_TRY(keep_text(&info.metadata));
  ANYRT_TRY(anyrt_any_copy(&info.fallback, &info.fallback));
  if (info.flags & SETTER_IS_FUNCTION) anyrt_retain(info.setter);
  FieldInfo *field = add_to_table(&class->fields, &class->field_count, &info, sizeof info);
  if (!field) return -1;
  ANYRT_TRY(class_add_reflected(class, info.name.data, MEMBER_GETTER,
                                (FunctionSpec){get_field, field, .doc = ""}));
  if (!(info.flags & IS_WRITABLE)) return 0;
  return class_add_reflected(
      class, info.name.data, MEMBER_SETTER,
      (FunctionSpec){set_field, field, .flags = FUNCTION_FOREIGN, .doc = ""});
}

static int register_field(int32_t type, const FieldInfo *info) {
  Class *class = class_to_describe(type);
  if (!class) return 0;
  return registration_status(add_field(class, *info));
}

static int register_metadata(int32_t type, const Metadata *info) {
  Class *class = class_to_describe(type);
  if (!class) return 0;
  Metadata *kept = allocate_for_good(1, sizeof *kept);
  if (!kept) return registration_status(-1);
  *kept = *info;
  if (keep_text(&kept->doc) != 0) return registration_status(-1);
  class->metadata = kept;
  return 0;
}

const Binding reflection_bindings[] = {
    BIND("TVMFFIFunctionSetGlobal", set_global),
    BIND("TVMFFIFunctionSetGlobalFromMethodInfo", set_global_from_info),
    BIND("TVMFFIGetTypeInfo", class_at),
    BIND("TVMFFITypeGetOrAllocIndex", get_or_allocate_index),
    BIND("TVMFFITypeKeyToIndex", key_to_index),
    BIND("TVMFFITypeRegisterMethod", register_method),
    BIND("TVMFFITypeRegisterField", register_field),
    BIND("TVMFFITypeRegisterMetadata", register_metadata),
    {0},
};
