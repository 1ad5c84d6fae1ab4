// The global registry, as the loader and the linker see it.
#ifndef ANYRT_CORE_REGISTRY_H_
#define ANYRT_CORE_REGISTRY_H_

#include "core/function.h"
#include "core/near_names.h"

typedef struct Owner {
  const char *name;     // "builtin", "Python", "host" or a path; lives as long as `module`
  AnyrtObject *module;  // NULL unless it is a plugin
} Owner;

typedef enum Claim {
  CLAIM_NEW,      // the name must be free
  CLAIM_REPLACE,  // whatever has the name loses it
  CLAIM_COVER,    // whatever has the name is hidden until this entry goes
} Claim;

int registry_set(const char *name, AnyrtFunction *function, Owner owner, Claim claim);

// Removes the entry that gave `function` this name, if it is still there.
void registry_uncover(const char *name, const AnyrtFunction *function);

// A new reference to the function with this name, or NULL. Unless `module` is NULL, it gets a new
// reference to the owning plugin, or NULL.
AnyrtFunction *registry_find(const char *name, AnyrtObject **module);

// Changes whenever a name does.
uint64_t registry_version(void);

// Offers each name to `near`, unless that is NULL, and counts them.
size_t registry_offer_near(NearNames *near);

// Appends a line on how to fetch `name`, if it is in the registry.
void registry_hint_at(const char *name, Text *text);

// Appends the names that `module` owns.
int registry_list_owned(const AnyrtObject *module, AnyrtArray *names);

// A plugin's names, gathered while it loads. All that its thread registers meanwhile lands here.
typedef struct Staging {
  Owner owner;
  struct Entry *entries;  // newest first
  uint64_t load;          // marks the classes that it defines
  uint64_t replaced_load;
  // Set and cleared with the names, under the lock, so that no fork or destructor comes between.
  bool *current, *replaced_current;
  AnyrtError *failure;  // of a registration whose caller could not be told
  bool defines_classes;
} Staging;

extern _Thread_local Staging *staging;

// Adds all staged names and removes those of `replaced`, which may be NULL; or raises ValueError,
// naming both owners, and changes nothing.
int registry_commit(Staging *staged, const AnyrtObject *replaced);

// Drops whatever is still staged.
void registry_discard(Staging *staged);

// Clears `*current` with the names.
void registry_remove_owned(const AnyrtObject *module, bool *current);

// Set once by the loader: appends a line if `name` lives in a module instead.
extern void (*registry_hint_elsewhere)(const char *name, Text *text);

#endif
