#include "core/object.h"

#include <string.h>

#include "core/keeper.h"

// Deleting an object deletes what it holds. Past this depth the rest waits in a list, so that a
// very deep value cannot overflow the stack.
#define DELETE_DEPTH 24

static _Thread_local int delete_depth;
static _Thread_local AnyrtObject *waiting;

static inline void delete_now(void *object, int flags) {
  ObjectPrefix *prefix = object_prefix(object);
  if ((flags & DELETE_CONTENTS) && prefix->destroy) prefix->destroy(object);
  if (flags & DELETE_STORAGE) pool_free(prefix, prefix->size);
}

void object_delete(void *pointer, int flags) {
  AnyrtObject *object = pointer;
  if (!object_prefix(object)->destroy) {  // it holds nothing
    delete_now(object, flags);
    return;
  }
  if (unlikely(delete_depth >= DELETE_DEPTH) && flags == (DELETE_CONTENTS | DELETE_STORAGE)) {
    object->counts = (uintptr_t)waiting;  // nobody is left to count
    waiting = object;
    return;
  }
  delete_depth++;
  delete_now(object, flags);
  while (unlikely(waiting) && delete_depth == 1) {
    object = waiting;
    waiting = (AnyrtObject *)(uintptr_t)object->counts;
    object->counts = 0;
    delete_now(object, DELETE_CONTENTS | DELETE_STORAGE);
  }
  delete_depth--;
}

void *object_new_zeroed(size_t size, int32_t type, AnyrtDestructor destroy) {
  AnyrtObject *object = object_new(size, type, destroy);
  if (object) memset(object + 1, 0, size - sizeof *object);
  return object;
}

void object_release_shared(AnyrtObject *object) {
  uint64_t before = __atomic_fetch_sub(&object->counts, 1, __ATOMIC_ACQ_REL);
  if ((uint32_t)before != 1 || !object->deleter) return;
  if (before == SOLE_OWNER) {
    object->deleter(object, DELETE_CONTENTS | DELETE_STORAGE);
  } else {
    object->deleter(object, DELETE_CONTENTS);
    object_release_weak(object);
  }
}

void object_retain_weak(void *object) {
  __atomic_fetch_add(&((AnyrtObject *)object)->counts, ONE_WEAK, __ATOMIC_RELAXED);
}

void object_release_weak(void *pointer) {
  AnyrtObject *object = pointer;
  if (__atomic_fetch_sub(&object->counts, ONE_WEAK, __ATOMIC_ACQ_REL) == ONE_WEAK) {
    object->deleter(object, DELETE_STORAGE);
  }
}

void *object_upgrade(void *object) {
  uint64_t *counts = &((AnyrtObject *)object)->counts;
  uint64_t seen = __atomic_load_n(counts, __ATOMIC_RELAXED);
  do {
    if ((uint32_t)seen == 0) return NULL;
  } while (!__atomic_compare_exchange_n(counts, &seen, seen + 1, true, __ATOMIC_ACQUIRE,
                                        __ATOMIC_RELAXED));
  return object;
}

void *anyrt_retain(const void *object) { return object ? object_retain(object) : NULL; }

void anyrt_release(const void *object) {
  if (object) object_release(object);
}

static void destroy_opaque(void *object) {
  Opaque *opaque = object;
  keeper_finish(opaque->destroy, opaque->context, opaque->keeper);
}

int opaque_new(int32_t type, void *context, AnyrtDestructor destroy, AnyrtObject *keeper,
               AnyrtObject **out) {
  Opaque *opaque = object_new(sizeof *opaque, type, destroy_opaque);
  if (!opaque) {
    keeper_finish(destroy, context, keeper);
    return -1;
  }
  opaque->context = context;
  opaque->destroy = destroy;
  opaque->keeper = keeper;
  *out = &opaque->object;
  return 0;
}

int anyrt_opaque_new(void *context, AnyrtDestructor destroy, AnyrtObject **out) {
  return opaque_new(ANYRT_OPAQUE, context, destroy, keeper_of((uintptr_t)destroy), out);
}

void *anyrt_opaque_get(const AnyrtAny *value, AnyrtDestructor destroy) {
  if (value->type != ANYRT_OPAQUE) return NULL;
  const Opaque *opaque = value->as.pointer;
  return opaque->destroy == destroy ? opaque->context : NULL;
}
