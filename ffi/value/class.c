#include "value/class.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/thread.h"

#define PAGE_SIZE 1024
#define PAGE_COUNT 1024

// Readers take no lock, so pages and records are published once and never change places.
static Class **pages[PAGE_COUNT];
static int32_t next_type = TYPE_FIRST_DYNAMIC;

// The classes that are not retired, in buckets.
#define BUCKET_COUNT 4096
static LIST_HEAD(, Class) by_key[BUCKET_COUNT], by_load[BUCKET_COUNT];

static void add_to_indexes(Class *class) {
  LIST_INSERT_HEAD(&by_key[class->key_hash % BUCKET_COUNT], class, with_key);
  if (class->load) LIST_INSERT_HEAD(&by_load[class->load % BUCKET_COUNT], class, with_load);
}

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
    [ANYRT_LARGE_UINT] = "uint64",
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
    add_to_indexes(class);
    first_page[type] = class++;
  }
  pages[0] = first_page;
}

Class *class_at(int32_t type) {
  if ((uint32_t)type >= PAGE_SIZE * PAGE_COUNT) return NULL;
  Class **page = __atomic_load_n(&pages[type / PAGE_SIZE], __ATOMIC_ACQUIRE);
  return page ? __atomic_load_n(&page[type % PAGE_SIZE], __ATOMIC_ACQUIRE) : NULL;
}

Class *class_find(AnyrtSpan key) { return class_find_for(key, NULL); }

Class *class_find_for(AnyrtSpan key, const AnyrtObject *asker) {
  size_t bucket = hash_bytes(key.data, key.size) % BUCKET_COUNT;
  Class *found = NULL;
  runtime_lock();
  for (Class *class = LIST_FIRST(&by_key[bucket]); class; class = LIST_NEXT(class, with_key)) {
    bool is_own = asker && class->code_owner == asker;
    if (class->opener && class->opener != &this_thread && !is_own) continue;
    if (span_equal(class->key, key) && (!found || class->load > found->load)) found = class;
  }
  runtime_unlock();
  return found;
}

void class_reveal(uint64_t load) {
  runtime_lock();
  Class *class;
  LIST_FOREACH(class, &by_load[load % BUCKET_COUNT], with_load) {
    if (class->load == load) class->opener = NULL;
  }
  runtime_unlock();
}

void class_retire(uint64_t load) {
  runtime_lock();
  for (Class *class = LIST_FIRST(&by_load[load % BUCKET_COUNT]), *next; class; class = next) {
    next = LIST_NEXT(class, with_load);
    if (class->load != load) continue;
    LIST_REMOVE(class, with_key);
    LIST_REMOVE(class, with_load);
  }
  runtime_unlock();
}

// Gives `class` an index: among those that its parent keeps, if there is room.
static int publish(Class *class, Class *parent, int32_t child_slots) {
  bool inside = parent->next_child && child_slots <= parent->last_child - parent->next_child;
  int32_t *next = inside ? &parent->next_child : &next_type, type = *next;
  if (child_slots >= PAGE_SIZE * PAGE_COUNT - type) return error_out_of_memory();
  Class **page = pages[type / PAGE_SIZE];
  if (!page) page = allocate(PAGE_SIZE, sizeof(Class *));
  if (!page) return -1;
  class->type = type;
  class->next_child = type + 1;
  class->last_child = type + child_slots;
  *next += 1 + child_slots;
  add_to_indexes(class);
  __atomic_store_n(&page[type % PAGE_SIZE], class, __ATOMIC_RELEASE);
  __atomic_store_n(&pages[type / PAGE_SIZE], page, __ATOMIC_RELEASE);
  return 0;
}

Class *class_new(AnyrtSpan key, Class *parent, int32_t child_slots, uint64_t load, bool hidden) {
  size_t depth = (size_t)parent->depth + 1;
  Class *class = allocate(1, sizeof *class + depth * sizeof(Class *) + key.size + 1);
  if (!class) return NULL;
  class->depth = (int32_t)depth;
  class->ancestors = (const Class **)(class + 1);
  for (size_t i = 0; i < depth; i++) {
    class->ancestors[i] = i + 1 < depth ? parent->ancestors[i] : parent;
  }
  class->key = (AnyrtSpan){memcpy(class->ancestors + depth, key.data, key.size), key.size};
  class->key_hash = hash_bytes(key.data, key.size);
  class->load = load;
  class->opener = hidden ? &this_thread : NULL;
  runtime_lock();
  int status = publish(class, parent, child_slots > 0 ? child_slots : 0);
  runtime_unlock();
  if (status == 0) return class;
  free(class);
  return NULL;
}

bool class_is_a(const Class *class, AnyrtSpan key) {
  while (class && !span_equal(class->key, key)) class = class_parent(class);
  return class != NULL;
}
