#include "core/class.h"

#include <anyrt/plugin.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/value.h"

#define PAGE_SIZE 1024
#define PAGE_COUNT 1024

// Readers take no lock, so pages and records are published once and never change places.
static Class **pages[PAGE_COUNT];
static int32_t next_type = TYPE_FIRST_DYNAMIC;

static const char *const fixed_keys[TYPE_FIRST_DYNAMIC] = {
    "None",
    "int",
    "bool",
    "float",
    "void*",
    "DataType",
    "Device",
    "DLTensor*",
    "const char*",
    "TVMFFIByteArray*",
    "ObjectRValueRef",
    "ffi.SmallStr",
    "ffi.SmallBytes",
    "ffi.Unchanged",
    [ANYRT_OBJECT] = "ffi.Object",
    "ffi.String",
    "ffi.Bytes",
    "ffi.Error",
    "ffi.Function",
    "ffi.Shape",
    "ffi.Tensor",
    "ffi.Array",
    "ffi.Map",
    "ffi.Module",
    "ffi.OpaquePyObject",
    "ffi.List",
    "ffi.Dict",
    "ffi.VisitInterrupt",
    "ffi.BigInt",
    [ANYRT_OPAQUE] = "anyrt.Opaque",
    "anyrt.Type",
    "anyrt.Module",
    "anyrt.Vm",
    "anyrt.Executable",
};

void class_init(void) {
  static Class *first_page[PAGE_SIZE], fixed[40];
  Class *class = fixed;
  for (int32_t type = 0; type < TYPE_FIRST_DYNAMIC; type++) {
    if (!fixed_keys[type]) continue;
    *class = (Class){.type = type, .depth = type > ANYRT_OBJECT, .key = span_of(fixed_keys[type])};
    class->ancestors = (const Class **)&first_page[ANYRT_OBJECT];
    class->key_hash = hash_bytes(class->key.data, class->key.size);
    first_page[type] = class++;
  }
  pages[0] = first_page;
}

Class *class_at(int32_t type) {
  if ((uint32_t)type >= PAGE_SIZE * PAGE_COUNT) return NULL;
  Class **page = __atomic_load_n(&pages[type / PAGE_SIZE], __ATOMIC_ACQUIRE);
  return page ? __atomic_load_n(&page[type % PAGE_SIZE], __ATOMIC_ACQUIRE) : NULL;
}

Class *class_find(AnyrtSpan key) {
  Class *found = NULL;
  runtime_lock();
  for (int32_t type = 0; type < next_type; type++) {
    Class *class = class_at(type);
    if (!class || class->retired || !span_equal(class->key, key)) continue;
    if (!found || class->load >= found->load) found = class;
  }
  runtime_unlock();
  return found;
}

void class_retire(uint64_t load) {
  runtime_lock();
  for (int32_t type = TYPE_FIRST_DYNAMIC; type < next_type; type++) {
    Class *class = class_at(type);
    if (class && class->load == load) class->retired = true;
  }
  runtime_unlock();
}

// Gives `class` an index: among those that its parent keeps, if there is room.
static int publish(Class *class, Class *parent, int32_t child_slots) {
  bool inside = parent->next_child && child_slots <= parent->last_child - parent->next_child;
  int32_t *next = inside ? &parent->next_child : &next_type, type = *next;
  if (child_slots >= PAGE_SIZE * PAGE_COUNT - type) return error_out_of_memory();
  Class **page = pages[type / PAGE_SIZE];
  if (!page && !(page = allocate(PAGE_SIZE, sizeof(Class *)))) return -1;
  class->type = type;
  class->next_child = type + 1;
  class->last_child = type + child_slots;
  *next += 1 + child_slots;
  __atomic_store_n(&page[type % PAGE_SIZE], class, __ATOMIC_RELEASE);
  __atomic_store_n(&pages[type / PAGE_SIZE], page, __ATOMIC_RELEASE);
  return 0;
}

Class *class_new(AnyrtSpan key, Class *parent, int32_t child_slots, uint64_t load) {
  size_t depth = (size_t)parent->depth + 1;
  Class *class = allocate(1, sizeof *class + depth * sizeof(Class *) + key.size + 1);
  if (!class) return NULL;
  class->depth = (int32_t)depth;
  class->ancestors = (const Class **)(class + 1);
  for (size_t i = 0; i < depth; i++)
    class->ancestors[i] = i + 1 < depth ? parent->ancestors[i] : parent;
  class->key = (AnyrtSpan){memcpy(class->ancestors + depth, key.data, key.size), key.size};
  class->key_hash = hash_bytes(key.data, key.size);
  class->load = load;
  runtime_lock();
  int status = publish(class, parent, child_slots > 0 ? child_slots : 0);
  runtime_unlock();
  if (status == 0) return class;
  free(class);
  return NULL;
}

// Steps from a class up to the root, and then to NULL.
static const Class *parent_of(const Class *class) {
  return class->depth ? class->ancestors[class->depth - 1] : NULL;
}

bool class_is_a(const Class *class, AnyrtSpan key) {
  while (class && !span_equal(class->key, key)) class = parent_of(class);
  return class != NULL;
}

int class_add_member(Class *class, Member member) {
  runtime_lock();
  Member *added = append(&class->members, &class->member_count, sizeof member);
  if (added) *added = member;
  runtime_unlock();
  return added ? 0 : -1;
}

void class_forget_members(Class *class) {
  runtime_lock();
  free(class->members);
  class->members = NULL;
  class->member_count = 0;
  class->definition = NULL;
  runtime_unlock();
}

int class_list_members(const Class *class, AnyrtArray *names) {
  for (; class; class = parent_of(class)) {
    for (size_t i = 0; i < class->member_count; i++) {
      if (class->members[i].kind == MEMBER_SETTER) continue;
      ANYRT_TRY(array_append(names, anyrt_any_string(class->members[i].name)));
    }
  }
  return 0;
}

// Finds a member of one of the `kinds`, a set of bits, or raises AttributeError.
static int find_member(const Class *start, const char *name, unsigned kinds, const char *what,
                       Member *out) {
  bool found = false;
  runtime_lock();
  for (const Class *class = start; class && !found; class = parent_of(class)) {
    for (size_t i = class->member_count; i-- > 0 && !found;) {
      *out = class->members[i];
      found = (kinds >> out->kind & 1) && strcmp(out->name, name) == 0;
    }
    if (strcmp(name, "__init__") == 0) break;  // a parent's constructor makes a parent
  }
  runtime_unlock();
  if (found) return 0;
  return anyrt_raise("AttributeError", "%s has no %s '%s'",
                     start ? start->key.data : "an unknown type", what, name);
}

// A bound method's context is the pair (method, object), which is its holder too.
static int call_method(void *context, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  const AnyrtAny *pair = ((const AnyrtArray *)context)->values;
  Arguments all;
  ANYRT_TRY(arguments_reserve(&all, (size_t)count + 1));
  all.values[0] = pair[1];
  for (int32_t i = 0; i < count; i++) all.values[i + 1] = args[i];
  int status = anyrt_function_call(pair[0].as.function, all.values, count + 1, result);
  arguments_free(&all);
  return status;
}

static int bind_method(AnyrtFunction *method, const void *object, AnyrtFunction **out) {
  AnyrtArray *pair;
  ANYRT_TRY(
      anyrt_array_from((AnyrtAny[]){anyrt_any_object(method), anyrt_any_object(object)}, 2, &pair));
  FunctionSpec spec = function_spec(method);
  spec = (FunctionSpec){call_method, pair, NULL, spec.flags & ANYRT_QUICK, spec.name, spec.doc};
  int status = function_new(&spec, &pair->object, out);
  object_release(pair);
  return status;
}

const AnyrtFunction *method_target(const AnyrtFunction *function) {
  const Function *bound = function_of(function);
  if (!bound || bound->spec.body != call_method) return NULL;
  return ((const AnyrtArray *)bound->spec.context)->values[0].as.function;
}

int anyrt_object_get(const void *object, const char *name, AnyrtAny *out) {
  AnyrtAny self = anyrt_any_object(object);
  const Class *class = class_at(self.type);
  Member member;
  ANYRT_TRY(find_member(class, name, ~(1u << MEMBER_SETTER), "member", &member));
  if (member.kind == MEMBER_GETTER) return spec_call(&member.spec, &self, 1, out);
  AnyrtFunction *function;
  ANYRT_TRY(function_new(&member.spec, class->keeper, &function));
  if (member.kind == MEMBER_METHOD) {
    AnyrtFunction *method = function;
    int status = bind_method(method, object, &function);
    object_release(method);
    ANYRT_TRY(status);
  }
  *out = anyrt_any_object(function);
  return 0;
}

int anyrt_object_set(void *object, const char *name, const AnyrtAny *value) {
  AnyrtAny args[] = {anyrt_any_object(object), *value}, nothing;
  Member member;
  ANYRT_TRY(
      find_member(class_at(args[0].type), name, 1u << MEMBER_SETTER, "writable field", &member));
  return spec_call(&member.spec, args, 2, &nothing);
}

int anyrt_class_get(const char *key, const char *name, AnyrtFunction **out) {
  const Class *class = class_find(span_of(key));
  if (!class) return anyrt_raise("KeyError", "no loaded plugin defines the class '%s'", key);
  Member member;
  ANYRT_TRY(find_member(class, name, 1u << MEMBER_STATIC, "static method", &member));
  return function_new(&member.spec, NULL, out);
}

static void destroy_instance(void *object) {
  const Class *class = class_at(((AnyrtObject *)object)->type);
  const AnyrtClass *definition = class->definition;
  if (definition->destroy) definition->destroy(object);
  object_release(class->keeper);
}

int anyrt_object_new(const AnyrtClass *definition, void *out) {
  const Class *class = class_at(definition->type);
  if (!class || class->definition != definition || !object_upgrade(class->keeper)) {
    return anyrt_raise("RuntimeError",
                       "an object was made while its class's plugin was not loaded");
  }
  void *object = object_new_zeroed(definition->size, class->type, destroy_instance);
  if (!object) {
    object_release(class->keeper);
    return -1;
  }
  memcpy(out, &object, sizeof object);
  return 0;
}
