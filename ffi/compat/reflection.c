// What C++ plugins register as they load: global functions, and classes with their members. The
// code of such a plugin is never unmapped, so what is recorded here is never freed.
#include <stdlib.h>

#include "compat/compat.h"
#include "core/error.h"
#include "core/registry.h"
#include "core/value.h"

enum {
  IS_WRITABLE = 1,
  HAS_DEFAULT = 2,
  IS_STATIC = 4,
  DEFAULT_IS_FACTORY = 32,
  NOT_IN_INIT = 512,
  SETTER_IS_FUNCTION = 2048
};

typedef struct MethodInfo {
  AnyrtSpan name, doc, metadata;
  int64_t flags;
  AnyrtAny method;
} MethodInfo;

typedef struct FieldInfo {
  AnyrtSpan name, doc, metadata;
  int64_t flags, size, alignment, offset;
  int (*get)(void *field, AnyrtAny *out);
  union {
    int (*set)(void *field, const AnyrtAny *value);
    AnyrtFunction *setter;
  };
  AnyrtAny fallback;
  int32_t static_type;
} FieldInfo;

typedef struct Metadata {
  AnyrtSpan doc;
  int (*create)(AnyrtObject **out);
  int32_t size, equality;
} Metadata;

// One attribute of all classes, by type index. Plugins keep its address.
typedef struct Column {
  AnyrtAny *values;
  int32_t size, first;
  AnyrtSpan name;
  struct Column *next;
} Column;

static Column *columns;

// What a registration call returns for `status`. A failure would throw inside a C++ constructor and
// abort the process, so during a load it is kept, and fails the load instead.
static int registration_status(int status) {
  if (status == 0 || !staging) return status;
  if (!staging->failure) staging->failure = anyrt_error_fetch();
  return 0;
}

// Zeroed memory that stays reachable for good. Readers take no lock, so a table that has been
// outgrown cannot be freed either.
static void *allocate_for_good(size_t count, size_t size) {
  static void **blocks;
  void **block = allocate(1, 2 * sizeof(void *) + count * size);
  if (!block) return NULL;
  runtime_lock();
  *block = blocks;
  blocks = block;
  runtime_unlock();
  return block + 2;
}

// The arguments of a registration last only for the call.
static int keep_text(AnyrtSpan *text) {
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
    *table = used ? memcpy(grown, *table, used * size) : grown;
  }
  void *added = memcpy((char *)*table + used * size, item, size);
  ++*count;
  return added;
}

static int add_global(const MethodInfo *info, int override) {
  MethodInfo kept = *info;
  ANYRT_TRY(keep_text(&kept.name) || keep_text(&kept.doc));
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
  (void)depth, (void)may_overflow;
  if (fixed_type >= 0 && class_at(fixed_type)) return fixed_type;
  const Class *class = class_find(*key);
  // A reloaded class may have another layout, so it gets another index.
  if (class && !(staging && class->load && class->load == staging->replaced_load)) {
    return class->type;
  }
  Class *parent = class_at(parent_type);
  if (!parent) return -2;
  // Every plugin defines the support classes of tvm-ffi's headers, so those belong to none.
  bool shared = key->size > 4 && memcmp(key->data, "ffi.", 4) == 0;
  class = class_new(*key, parent, child_slots, staging && !shared ? staging->load : 0);
  if (staging && !shared) staging->defines_classes = true;
  registration_status(class ? 0 : -1);
  return class ? class->type : ANYRT_OBJECT;
}

static int key_to_index(const AnyrtSpan *key, int32_t *out) {
  const Class *class = class_find(*key);
  if (class) *out = class->type;
  return class ? 0 : anyrt_raise("KeyError", "no class has the key '%.*s'", SPAN_ARGS(*key));
}

// The class, if it is for the caller to describe. Plugins that share a header each describe its
// classes, and the first description stands.
static Class *class_to_describe(int32_t type) {
  Class *class = type >= TYPE_FIRST_DYNAMIC ? class_at(type) : NULL;
  return class && (!staging || class->load == staging->load) ? class : NULL;
}

static int add_member(Class *class, const char *name, MemberKind kind, FunctionSpec spec) {
  char *full = allocate_for_good(class->key.size + strlen(name) + 2, 1);
  if (!full) return -1;
  strcpy(stpcpy(stpcpy(full, class->key.data), "."), name);
  spec.name = full;
  return class_add_member(class, (Member){name, kind, spec});
}

static int add_method(Class *class, MethodInfo info) {
  ANYRT_TRY(keep_text(&info.name) || keep_text(&info.doc) || keep_text(&info.metadata));
  if (!add_to_table(&class->methods, &class->method_count, &info, sizeof info)) return -1;
  FunctionSpec spec = function_spec(object_retain(info.method.as.function));
  spec.doc = info.doc.data;
  return add_member(class, span_is(info.name, "__ffi_init__") ? "__init__" : info.name.data,
                    info.flags & IS_STATIC ? MEMBER_STATIC : MEMBER_METHOD, spec);
}

static int register_method(int32_t type, const MethodInfo *info) {
  Class *class = class_to_describe(type);
  return registration_status(class ? add_method(class, *info) : 0);
}

static int get_field(void *context, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  (void)count;
  const FieldInfo *field = context;
  return field->get((char *)args[0].as.object + field->offset, result);
}

static int set_field(void *context, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  (void)count;
  const FieldInfo *field = context;
  void *address = (char *)args[0].as.object + field->offset;
  if (!(field->flags & SETTER_IS_FUNCTION)) return field->set(address, &args[1]);
  return anyrt_function_call(field->setter, (AnyrtAny[]){anyrt_any_pointer(address), args[1]}, 2,
                             result);
}

static int add_field(Class *class, FieldInfo info) {
  ANYRT_TRY(keep_text(&info.name) || keep_text(&info.doc) || keep_text(&info.metadata));
  ANYRT_TRY(anyrt_any_copy(&info.fallback, &info.fallback));
  if (info.flags & SETTER_IS_FUNCTION) anyrt_retain(info.setter);
  FieldInfo *field = add_to_table(&class->fields, &class->field_count, &info, sizeof info);
  if (!field) return -1;
  ANYRT_TRY(add_member(class, info.name.data, MEMBER_GETTER,
                       (FunctionSpec){get_field, field, .doc = ""}));
  if (!(info.flags & IS_WRITABLE)) return 0;
  return add_member(class, info.name.data, MEMBER_SETTER,
                    (FunctionSpec){set_field, field, .flags = FUNCTION_FOREIGN, .doc = ""});
}

static int register_field(int32_t type, const FieldInfo *info) {
  Class *class = class_to_describe(type);
  return registration_status(class ? add_field(class, *info) : 0);
}

static int register_metadata(int32_t type, const Metadata *info) {
  Class *class = class_to_describe(type);
  if (!class) return 0;
  Metadata *kept = allocate_for_good(1, sizeof *kept);
  if (kept) *kept = *info;
  if (!kept || keep_text(&kept->doc)) return registration_status(-1);
  class->metadata = kept;
  return 0;
}

// Sets a field of a new object from the next argument, or else from its default.
static int initialise_field(const Class *class, const FieldInfo *field, AnyrtObject *object,
                            const AnyrtAny *given) {
  AnyrtAny args[] = {anyrt_any_object(object), given ? *given : field->fallback}, made = {0},
           nothing = {0};
  if (!given && !(field->flags & HAS_DEFAULT)) {
    if (field->flags & NOT_IN_INIT) return 0;
    return anyrt_raise("TypeError", "%s needs a value for its field '%s'", class->key.data,
                       field->name.data);
  }
  if (!given && (field->flags & DEFAULT_IS_FACTORY)) {
    ANYRT_TRY(anyrt_function_call(field->fallback.as.function, NULL, 0, &made));
    args[1] = made;
  }
  int status = set_field((void *)field, args, 2, &nothing);
  any_release(&made);
  return status;
}

// The constructor of a class that declares none: it takes the fields in order, ancestors' first.
static int construct(void *context, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  const Class *class = context;
  AnyrtObject *object;
  ANYRT_TRY(((const Metadata *)class->metadata)->create(&object));
  int32_t used = 0, status = 0;
  for (int32_t depth = 1; depth <= class->depth; depth++) {
    const Class *part = depth < class->depth ? class->ancestors[depth] : class;
    for (int32_t i = 0; i < part->field_count && status == 0; i++) {
      const FieldInfo *field = (const FieldInfo *)part->fields + i;
      bool given = used < count && !(field->flags & NOT_IN_INIT);
      status = initialise_field(class, field, object, given ? &args[used++] : NULL);
    }
  }
  if (status == 0 && used < count) {
    status = anyrt_raise("TypeError", "%s takes at most %d arguments, got %d", class->key.data,
                         used, count);
  }
  if (status == 0) {
    *result = anyrt_any_object(object);
  } else {
    object_release(object);
  }
  return status;
}

static int register_init(void *context, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  (void)context, (void)result;
  Class *class = count == 1 ? class_to_describe((int32_t)args[0].as.i) : NULL;
  if (!class || !class->metadata) return 0;
  FunctionSpec spec = {construct, class, .flags = FUNCTION_FOREIGN,
                       .doc = ((const Metadata *)class->metadata)->doc.data};
  return registration_status(add_member(class, "__init__", MEMBER_STATIC, spec));
}

int reflection_init_registrar(AnyrtFunction **out) {
  return function_new(&(FunctionSpec){register_init, .name = "ffi._RegisterFFIInit"}, NULL, out);
}

static Column *get_column(const AnyrtSpan *name) {
  Column *column = __atomic_load_n(&columns, __ATOMIC_ACQUIRE);
  while (column && !span_equal(column->name, *name)) column = column->next;
  return column;
}

static int add_attribute(int32_t type, const AnyrtSpan *name, const AnyrtAny *value) {
  Column *column = get_column(name);
  if (!column) {
    if (!(column = allocate_for_good(1, sizeof *column))) return -1;
    *column = (Column){.name = *name, .next = columns};
    ANYRT_TRY(keep_text(&column->name));
    __atomic_store_n(&columns, column, __ATOMIC_RELEASE);
  }
  if (type == ANYRT_NONE || !class_at(type)) return 0;  // None only asks for the column
  if (type >= column->size) {
    AnyrtAny *values = allocate_for_good(2 * (size_t)type, sizeof *values);
    if (!values) return -1;
    for (int32_t i = 0; i < column->size; i++) values[i] = column->values[i];
    __atomic_store_n(&column->values, values, __ATOMIC_RELEASE);
    __atomic_store_n(&column->size, 2 * type, __ATOMIC_RELEASE);
  }
  return column->values[type].type == ANYRT_NONE ? anyrt_any_copy(value, &column->values[type]) : 0;
}

static int register_attribute(int32_t type, const AnyrtSpan *name, const AnyrtAny *value) {
  return registration_status(add_attribute(type, name, value));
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
    BIND("TVMFFITypeRegisterAttr", register_attribute),
    BIND("TVMFFIGetTypeAttrColumn", get_column),
    {0},
};
