// A chained hash table. Several entries may have one name: the first in the chain is in force, and
// covers the others.
#include "core/registry.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/hash.h"
#include "core/value.h"

typedef struct Entry {
  struct Entry *next;
  uint64_t hash;
  AnyrtFunction *function;
  Owner owner;
  Claim claim;
  char name[];
} Entry;

_Thread_local Staging *staging;
void (*registry_hint_elsewhere)(const char *name, Text *text);

static Entry *first_buckets[256], **buckets = first_buckets;
static size_t bucket_count = COUNT_OF(first_buckets), entry_count;
static uint64_t version;

uint64_t registry_version(void) { return __atomic_load_n(&version, __ATOMIC_ACQUIRE); }

// Runs destructors, so the lock must not be held.
static void free_entries(Entry *entry) {
  for (Entry *next; entry; entry = next) {
    next = entry->next;
    object_release(entry->function);
    anyrt_release(entry->owner.module);
    free(entry);
  }
}

static uint64_t hash_name(const char *name) { return hash_bytes(name, strlen(name)); }

// The link, from `link` on, to the next entry with this name; or the chain's end.
static Entry **seek(Entry **link, const char *name, uint64_t hash) {
  while (*link && ((*link)->hash != hash || strcmp((*link)->name, name) != 0)) {
    link = &(*link)->next;
  }
  return link;
}

static Entry **link_to(const char *name, uint64_t hash) {
  return seek(&buckets[hash & (bucket_count - 1)], name, hash);
}

static void insert(Entry **link, Entry *entry) {
  entry->next = *link;
  *link = entry;
  entry_count++;
  __atomic_store_n(&version, version + 1, __ATOMIC_RELEASE);
}

// Moves an entry to the list `removed`.
static void detach(Entry **link, Entry **removed) {
  Entry *entry = *link;
  *link = entry->next;
  entry->next = *removed;
  *removed = entry;
  entry_count--;
  __atomic_store_n(&version, version + 1, __ATOMIC_RELEASE);
}

static void detach_name(const char *name, Entry **removed) {
  uint64_t hash = hash_name(name);
  for (Entry **link = link_to(name, hash); *link; link = seek(link, name, hash)) {
    detach(link, removed);
  }
}

static void detach_owned(const AnyrtObject *module, Entry **removed) {
  for (size_t i = 0; i < bucket_count; i++) {
    for (Entry **link = &buckets[i]; *link;) {
      if ((*link)->owner.module == module) {
        detach(link, removed);
      } else {
        link = &(*link)->next;
      }
    }
  }
}

// Makes sure that chains stay short with `extra` more entries.
static int reserve(size_t extra) {
  size_t count = bucket_count;
  while (count < entry_count + extra) count *= 2;
  if (count == bucket_count) return 0;
  Entry **grown = allocate(count, sizeof(Entry *));
  if (!grown) return -1;
  for (size_t i = 0; i < bucket_count; i++) {
    for (Entry *entry = buckets[i], *next; entry; entry = next) {
      next = entry->next;
      Entry **link = &grown[entry->hash & (count - 1)];
      while (*link) link = &(*link)->next;  // at the end, to keep the order of covers
      entry->next = NULL;
      *link = entry;
    }
  }
  if (buckets != first_buckets) free(buckets);
  buckets = grown;
  bucket_count = count;
  return 0;
}

static void explain_taken(const Entry *entry, const Entry *holder, Text *text) {
  text_printf(text, "the name '%s' is already registered by %s, so %s cannot have it", entry->name,
              holder->owner.name, entry->owner.name);
}

static int stage(Entry *entry) {
  Entry **link = seek(&staging->entries, entry->name, entry->hash), *earlier = *link;
  if (earlier && entry->claim == CLAIM_NEW) {
    anyrt_raise("ValueError", "it registers the name '%s' twice", entry->name);
    free_entries(entry);
    return -1;
  }
  if (earlier) {
    *link = earlier->next;
    earlier->next = NULL;
    free_entries(earlier);
  }
  entry->next = staging->entries;
  staging->entries = entry;
  return 0;
}

int registry_set(const char *name, AnyrtFunction *function, Owner owner, Claim claim) {
  if (!name || !*name || !function) {
    return anyrt_raise("ValueError",
                       "a registration needs a name that is not empty, and a function");
  }
  size_t size = strlen(name);
  Entry *entry = allocate(1, sizeof *entry + size + 1), *removed = NULL;
  if (!entry) return -1;
  *entry = (Entry){NULL, hash_name(name), object_retain(function), staging ? staging->owner : owner,
                   claim};
  memcpy(entry->name, name, size + 1);
  anyrt_retain(entry->owner.module);
  if (staging) return stage(entry);

  Text taken = {0};
  runtime_lock();
  int status = reserve(1);
  const Entry *holder = *link_to(name, entry->hash);
  bool refused = status == 0 && holder && claim == CLAIM_NEW;
  if (refused) explain_taken(entry, holder, &taken);
  if (status != 0 || refused) {
    removed = entry;
  } else {
    if (claim == CLAIM_REPLACE) detach_name(name, &removed);
    insert(link_to(name, entry->hash), entry);
  }
  runtime_unlock();
  free_entries(removed);
  if (!refused) return status;
  text_printf(&taken, "; ask for an override to replace it");
  return error_raise_text("ValueError", &taken, NULL);
}

int anyrt_registry_set(const char *name, AnyrtFunction *function, bool override) {
  return registry_set(name, function, (Owner){"host", NULL}, override ? CLAIM_REPLACE : CLAIM_NEW);
}

// The link to where `entry` goes: in front of the replaced plugin's entry, so that whatever covers
// that one covers this one too; otherwise in front of all.
static Entry **place_for(const Entry *entry, const AnyrtObject *replaced) {
  Entry **front = link_to(entry->name, entry->hash);
  for (Entry **link = front; replaced && *link;
       link = seek(&(*link)->next, entry->name, entry->hash)) {
    if ((*link)->owner.module == replaced) return link;
  }
  return front;
}

int registry_commit(Staging *staged, const AnyrtObject *replaced) {
  Text taken = {0};
  size_t count = 0, conflicts = 0;
  Entry *removed = NULL;
  runtime_lock();
  for (const Entry *entry = staged->entries; entry; entry = entry->next, count++) {
    const Entry *holder = *place_for(entry, replaced);
    if (!holder || entry->claim != CLAIM_NEW || (replaced && holder->owner.module == replaced)) {
      continue;
    }
    if (conflicts++ == 0) {
      explain_taken(entry, holder, &taken);
    } else if (conflicts <= 20) {
      text_printf(&taken, "%s'%s'", conflicts == 2 ? "; also taken: " : ", ", entry->name);
    }
  }
  int status = conflicts ? -1 : reserve(count);
  while (status == 0 && staged->entries) {
    Entry *entry = staged->entries;
    staged->entries = entry->next;
    insert(place_for(entry, replaced), entry);
  }
  if (status == 0) *staged->current = true;
  if (status == 0 && replaced) {
    detach_owned(replaced, &removed);
    *staged->replaced_current = false;
  }
  runtime_unlock();
  free_entries(removed);
  return conflicts ? error_raise_text("ValueError", &taken, NULL) : status;
}

void registry_discard(Staging *staged) {
  free_entries(staged->entries);
  staged->entries = NULL;
}

void registry_remove_owned(const AnyrtObject *module, bool *current) {
  Entry *removed = NULL;
  runtime_lock();
  detach_owned(module, &removed);
  *current = false;
  runtime_unlock();
  free_entries(removed);
}

void registry_uncover(const char *name, const AnyrtFunction *function) {
  uint64_t hash = hash_name(name);
  Entry *removed = NULL;
  runtime_lock();
  Entry **link = link_to(name, hash);
  while (*link && (*link)->function != function) link = seek(&(*link)->next, name, hash);
  if (*link) detach(link, &removed);
  runtime_unlock();
  free_entries(removed);
}

AnyrtFunction *registry_find(const char *name, AnyrtObject **module) {
  uint64_t hash = hash_name(name);
  runtime_lock();
  const Entry *entry = staging ? *seek(&staging->entries, name, hash) : NULL;
  if (!entry) entry = *link_to(name, hash);
  AnyrtFunction *function = entry ? object_retain(entry->function) : NULL;
  if (module) *module = entry ? anyrt_retain(entry->owner.module) : NULL;
  runtime_unlock();
  return function;
}

// Calls `visit`, under the lock, for each entry in force until it fails.
static int for_each(int (*visit)(const Entry *entry, void *context), void *context) {
  int status = 0;
  runtime_lock();
  for (size_t i = 0; i < bucket_count; i++) {
    for (const Entry *entry = buckets[i]; entry && status == 0; entry = entry->next) {
      if (*link_to(entry->name, entry->hash) == entry) status = visit(entry, context);
    }
  }
  runtime_unlock();
  return status;
}

typedef struct Survey {
  NearNames *near;
  size_t count;
} Survey;

static int offer_entry(const Entry *entry, void *context) {
  Survey *survey = context;
  survey->count++;
  if (survey->near) near_names_offer(survey->near, entry->name, "registry", entry->owner.name);
  return 0;
}

size_t registry_offer_near(NearNames *near) {
  Survey survey = {near, 0};
  for_each(offer_entry, &survey);
  return survey.count;
}

void registry_hint_at(const char *name, Text *text) {
  runtime_lock();
  const Entry *entry = *link_to(name, hash_name(name));
  if (entry) {
    text_printf(text,
                "\n  '%s' is a registry function, from %s; fetch it with get_function(\"%s\") or "
                "anyrt_registry_get",
                name, entry->owner.name, name);
  }
  runtime_unlock();
}

static int raise_missing(const char *name) {
  NearNames near = {.wanted = name};
  Text text = {0};
  text_printf(&text, "no function '%s' is in the global registry (%zu names)", name,
              registry_offer_near(&near));
  near_names_report(&near, "  ", &text);
  if (registry_hint_elsewhere) registry_hint_elsewhere(name, &text);
  return error_raise_text("NotInRegistryError", &text, NULL);
}

int anyrt_registry_get(const char *name, AnyrtFunction **out) {
  AnyrtFunction *function = registry_find(name, NULL);
  if (!function) return raise_missing(name);
  *out = function;
  return 0;
}

int anyrt_registry_remove(const char *name) {
  Entry *removed = NULL;
  runtime_lock();
  detach_name(name, &removed);
  runtime_unlock();
  if (!removed) return raise_missing(name);
  free_entries(removed);
  return 0;
}

int anyrt_registry_owner(const char *name, AnyrtAny *out) {
  ANYRT_TRY(pool_open());
  runtime_lock();
  const Entry *entry = *link_to(name, hash_name(name));
  int status = entry ? anyrt_string_new(entry->owner.name, strlen(entry->owner.name), out) : 0;
  runtime_unlock();
  return entry ? status : raise_missing(name);
}

typedef struct Listing {
  const char *prefix;
  const AnyrtObject *module;  // NULL for all
  AnyrtArray *names;
} Listing;

static int list_entry(const Entry *entry, void *context) {
  const Listing *listing = context;
  if (!starts_with(entry->name, listing->prefix)) return 0;
  if (listing->module && listing->module != entry->owner.module) return 0;
  return array_append(listing->names, anyrt_any_string(entry->name));
}

int registry_list_owned(const AnyrtObject *module, AnyrtArray *names) {
  ANYRT_TRY(pool_open());
  return for_each(list_entry, &(Listing){"", module, names});
}

static int compare_names(const void *a, const void *b) {
  return strcmp(anyrt_any_span(a).data, anyrt_any_span(b).data);
}

int anyrt_registry_list(const char *prefix, AnyrtArray **out) {
  AnyrtArray *names;
  ANYRT_TRY(anyrt_array_new(0, &names));
  if (for_each(list_entry, &(Listing){prefix ? prefix : "", NULL, names}) != 0) {
    object_release(names);
    return -1;
  }
  qsort(names->values, names->size, sizeof(AnyrtAny), compare_names);
  *out = names;
  return 0;
}
