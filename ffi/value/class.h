// The table of classes: one record for each type index, which never moves or goes away.
#ifndef ANYRT_VALUE_CLASS_H_
#define ANYRT_VALUE_CLASS_H_

#include <sys/queue.h>

#include "base/object.h"
#include "base/text.h"

typedef struct Class {
  // The ABI's TypeInfo, which C++ plugins read directly.
  int32_t type, depth;
  AnyrtSpan key;
  const struct Class **ancestors;  // by depth
  uint64_t key_hash;
  int32_t field_count, method_count;
  void *fields, *methods;
  const void *metadata;

  struct Member *members;  // see call/members.h
  size_t member_count;
  const struct AnyrtClass *definition;  // for the class of a C plugin
  AnyrtObject *code_owner;              // that plugin, which each instance holds
  struct Field *held;                   // its fields that own a value; see call/field.h
  size_t held_count;
  bool quick;          // its destructor never waits
  uint64_t load;       // the load that defined it; 0 if it belongs to nobody
  const void *opener;  // the only thread that can find it, until class_reveal; or NULL
  // NULL unless a C++ class has a hash function of its own. Gives the values of which one is the
  // object's hash, and returns how many they are.
  size_t (*hashes)(const AnyrtAny *object, uint64_t out[2]);
  int32_t next_child, last_child;         // the indices kept for its descendants
  LIST_ENTRY(Class) with_key, with_load;  // its places in the indexes, until it is retired
} Class;

void class_init(void);

// NULL for an index that is not in use.
Class *class_at(int32_t type);

// The newest class with this key that is neither retired nor hidden, or NULL.
Class *class_find(AnyrtSpan key);

// Likewise, but the plugin `asker`, which may be NULL, finds its own classes on any thread.
Class *class_find_for(AnyrtSpan key, const AnyrtObject *asker);

// Adds a class, and keeps the next `child_slots` indices for its descendants. Returns NULL with an
// error raised. If it is `hidden`, only this thread finds it until its load is revealed.
Class *class_new(AnyrtSpan key, Class *parent, int32_t child_slots, uint64_t load, bool hidden);

// Lets every thread find the classes of one load.
void class_reveal(uint64_t load);

// Hides the classes of one load from class_find.
void class_retire(uint64_t load);

// Steps from a class up to the root, and then to NULL.
static inline const Class *class_parent(const Class *class) {
  return class->depth ? class->ancestors[class->depth - 1] : NULL;
}

// Whether `class`, which may be NULL, or one of its ancestors has this key.
bool class_is_a(const Class *class, AnyrtSpan key);

#endif
