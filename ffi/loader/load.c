#include "loader/load.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/code_owner.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/hash.h"
#include "call/registry.h"
#include "loader/dependencies.h"
#include "loader/exports.h"
#include "loader/file.h"
#include "loader/hosting/contracts.h"
#include "loader/hosting/isolated.h"
#include "loader/hosting/requirements.h"
#include "loader/manifest/manifest.h"
#include "loader/own_kernels.h"
#include "loader/python_file.h"
#include "loader/read.h"
#include "loader/search.h"
#include "loader/tvm_library.h"
#include "value/device.h"
#include "value/value.h"

#define MOST_NESTED_LOADS 16

// One thread loads at a time. It may take the lock again, because set-up code and dependencies
// load too, and because its other greenlets run while set-up code waits.
static pthread_mutex_t load_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local unsigned times_locked;
static uint64_t load_count;

static void lock_loads(void) {
  if (times_locked == 0) pthread_mutex_lock(&load_lock);
  times_locked++;
}

static void unlock_loads(void) {
  times_locked--;
  if (times_locked == 0) pthread_mutex_unlock(&load_lock);
}

// A fork cannot wait for this lock: set-up code may be waiting for the thread that forks.
static void reset_load_lock(void) {
  load_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  if (times_locked) pthread_mutex_lock(&load_lock);
}

static void hint_modules(const char *name, Text *text) {
  AnyrtArray *modules;
  if (module_list(&modules) != 0) {
    text->failed = true;
    return;
  }
  size_t size = text->size;
  for (size_t i = 0; i < modules->size && text->size == size; i++) {
    module_hint(modules->values[i].as.pointer, name, text);
  }
  object_release(modules);
}

void loader_init(LoaderHooks hooks) {
  loader = hooks;
  registry_hint_elsewhere = hint_modules;
  elf_init();
  pthread_atfork(NULL, NULL, reset_load_lock);
}

// Ends a module's time as its path's loaded version. Its names must be gone already.
static void supersede(AnyrtModule *module) {
  class_retire(module->load);
  module_unindex(module);
  if (module->disposable) return;
  module_retire(module);
  object_release(module);
}

void anyrt_module_unload(AnyrtModule *module) {
  lock_loads();
  if (module->current) {
    registry_remove_owned(&module->object, &module->current);
    supersede(module);
  }
  unlock_loads();
}

static AnyrtBody body_of(const AnyrtModule *module, const ElfSymbol *code) {
  uintptr_t address = module->image.base + code->offset;
  if (code->is_indirect) address = (uintptr_t)elf_address_of(module->image.handle, code->name);
  return (AnyrtBody)address;
}

// Why a file is being loaded.
typedef struct Purpose {
  const Need *need;  // NULL unless it is a dependency
  const AnyrtModule *instead_of;
  AnyrtFunction *contract, *isolator;  // or NULL
} Purpose;

static int load_dependency(const Need *need, AnyrtModule **out);

static int open_library(AnyrtModule *module, const Need *need, const Staging *staged) {
  Elf *elf = module->elf;
  if (!need) ANYRT_TRY(module_check_library(module));
  bool only_kernels;
  ANYRT_TRY(prebind_symbols(elf, loader.bindings, &only_kernels));
  only_kernels |= own_kernels_are_in(elf);
  module->disposable = only_kernels && module->has_kernels && !module->is_plugin && !need;
  ANYRT_TRY(dependencies_prepare(module, need, load_dependency));
  ANYRT_TRY(image_open(&module->image, module_label(module)));

  // Objects made by C++ cannot hold their module, and may run its code at any time.
  if (!module->disposable && !module->is_plugin) object_retain(module);
  for (size_t i = 0; i < module->export_count; i++) {
    Export *export = &module->exports[i];
    if (export->code) export->spec.body = body_of(module, export->code);
  }
  if (staged->failure) return anyrt_error_raise_take(object_retain(staged->failure));
  uintptr_t end = module->image.base + elf_loaded_size(elf);
  ANYRT_TRY(code_owner_add(&module->object, module->image.base, end));
  ANYRT_TRY(own_kernels_open(module));
  ANYRT_TRY(tvm_library_open(module));
  ANYRT_TRY(manifest_open(module));
  bool registers = staged->table.entry_count || staged->defines_classes;
  return module_declares(module) || need || registers ? 0 : module_raise_no_plugin();
}

// Other threads may load meanwhile. The file may be waiting for one, as it does when it imports a
// package that another thread is importing.
static int open_python_file(AnyrtModule *module, const AnyrtArray *required,
                            const Staging *staged) {
  unlock_loads();
  int status = module->isolator ? isolated_open(module, required) : python_file_run(module);
  if (status == 0) status = python_file_export(module, staged);
  if (status == 0) status = contracts_check(module, module->contracts);
  lock_loads();
  module_enlist(module);  // only now, since other threads read its exports
  return status;
}

static void undo(AnyrtModule *module);

// Unloads the dependencies and requirements that a failed load has brought in, users first. One
// that has replaced an older version stays, since that one cannot come back. So does one that has
// been asked for meanwhile, by another thread or another plugin.
static void unload_brought_in(const AnyrtModule *module) {
  for (size_t i = module->held->size; i > 0; i--) {
    if (module->held->values[i - 1].type != TYPE_MODULE) continue;
    AnyrtModule *needed = module->held->values[i - 1].as.pointer;
    bool is_new = needed->current && needed->load > module->earlier_loads && !needed->is_update;
    if (!is_new || needed->only_user != &this_thread || requirements_has_users(needed)) continue;
    anyrt_module_unload(needed);
    undo(needed);
  }
}

// Takes back what a failed load did beside staging names.
static void undo(AnyrtModule *module) {
  class_retire(module->load);
  device_forget(&module->object);
  unload_brought_in(module);
  module_unindex(module);
  module_retire(module);
}

// Runs a parsed module's code, here or in another process.
static int start(AnyrtModule *module, const Need *need, const AnyrtArray *required,
                 const Staging *staged) {
  if (module->is_python) return open_python_file(module, required, staged);
  if (module->isolator) return isolated_open(module, required);
  FloatMode mode = float_mode_get();
  int status = module->elf ? open_library(module, need, staged) : 0;
  float_mode_set(mode);
  return status;
}

// Lets other threads find a module's classes and exceptions, once it is set up.
static void reveal(AnyrtModule *module) {
  class_reveal(module->load);
  runtime_lock();
  module->opener = NULL;
  runtime_unlock();
}

// Opens a parsed module in the place of `old`, which may be NULL.
static int open_module(AnyrtModule *module, AnyrtModule *old, const Need *need,
                       const AnyrtArray *required) {
  Staging *staged = staging_begin((Owner){module->path, &module->object});
  if (!staged) return -1;
  load_count++;
  module->load = load_count;
  module->opener = &this_thread;
  module->only_user = &this_thread;
  module->is_update = old;
  module->only_needed = need && (!old || old->only_needed);
  module->disposable = !module->elf && !module->is_python;
  if (!module->is_python) module_enlist(module);
  staged->load = module->load;
  staged->replaced_load = old ? old->load : 0;
  staged->current = &module->current;
  staged->replaced_current = old ? &old->current : NULL;
  int status = start(module, need, required, staged);
  staging_end(staged);
  if (status == 0) reveal(module);
  elf_free(module->elf);
  module->elf = NULL;
  image_drop_bytes(&module->image);
  bool supersedes = old && old->current;           // set-up code may have unloaded it
  if (!module->disposable) object_retain(module);  // for as long as it is current
  module_index(module);
  if (status == 0) status = registry_commit(staged, old ? &old->object : NULL);
  staging_free(staged);
  if (status != 0) {
    undo(module);
    if (!module->disposable) object_release(module);
    return -1;
  }
  if (supersedes) supersede(old);
  return 0;
}

static bool same_content(const AnyrtModule *a, const AnyrtModule *b) {
  return a->digest == b->digest && a->image.size == b->image.size;
}

// Whether the two are versions of one file. A model has its name from the path that it was asked
// for by, so each path gives another model.
static bool same_file(const AnyrtModule *module, const AnyrtModule *copy) {
  return strcmp(module->origin, copy->origin) == 0 ||
         (!module->disposable && strcmp(module->path, copy->path) == 0);
}

// Whether an unparsed copy would only repeat the module. A plugin that came as bytes may be any
// file with its content.
static bool is_twin(const AnyrtModule *module, const AnyrtModule *copy) {
  bool travelled = (module->from_bytes || copy->from_bytes) && !module->disposable;
  return same_content(module, copy) && (travelled || same_file(module, copy));
}

// Whether a parsed copy replaces the module. A plugin that came as bytes replaces any of its name:
// the sender may have built it anew, elsewhere.
static bool is_older(const AnyrtModule *module, const AnyrtModule *copy) {
  bool namesake = copy->from_bytes && copy->is_plugin && module->is_plugin &&
                  strcmp(module->name, copy->name) == 0;
  return namesake || same_file(module, copy);
}

// Refuses a load that could not end. A greenlet cannot wait for another, which has the same thread.
static int check_loads_under_way(const AnyrtModule *copy) {
  int depth = 0;
  for (const Staging *staged = staging_newest(); staged; staged = staged->earlier) {
    if (staging_is_this_tasks(staged)) {
      depth++;
    } else if (same_file((const AnyrtModule *)staged->owner.module, copy)) {
      return anyrt_raise("RuntimeError",
                         "another greenlet of this thread is in the middle of loading it; wait "
                         "for that one, or load it before starting them");
    }
  }
  if (depth < MOST_NESTED_LOADS) return 0;
  return anyrt_raise("ValueError", "it loads or depends on itself");
}

// Holds a module that is loaded already to the terms of another load.
static int agree_again(AnyrtModule *module, Purpose purpose) {
  const AnyrtModule *replaced = purpose.instead_of == module ? NULL : purpose.instead_of;
  if (!module->isolator && (purpose.isolator || (replaced && replaced->isolator))) {
    return anyrt_raise("ValueError",
                       "it is loaded in this process already; to isolate it, unload it first");
  }
  if (purpose.contract) ANYRT_TRY(contract_check(module, purpose.contract));
  if (replaced) {
    ANYRT_TRY(contracts_check(module, replaced->contracts));
    ANYRT_TRY(contracts_inherit(module, replaced));
  }
  return purpose.contract ? contracts_add(module, purpose.contract) : 0;
}

// Gives a new reference to the loaded module that `copy` would only repeat, or NULL.
static int find_twin(const AnyrtModule *copy, Purpose purpose, AnyrtModule **out) {
  AnyrtModule *twin;
  ANYRT_TRY(module_find_current(copy, is_twin, &twin));
  if (twin) {
    if (agree_again(twin, purpose) != 0) return anyrt_release_and_fail(twin);
    if (!purpose.need) twin->only_needed = false;
    if (twin->only_user != &this_thread) twin->only_user = NULL;
  }
  *out = twin;
  return 0;
}

// Gives a new reference to the loaded module that a parsed copy would replace, or NULL.
static int find_older(const AnyrtModule *copy, Purpose purpose, AnyrtModule **out) {
  ANYRT_TRY(module_find_current(copy, is_older, out));
  if (*out || !purpose.instead_of) return 0;
  return module_find_current(purpose.instead_of, same_file, out);
}

// Settles the terms on which a parsed copy is loaded, and checks those that need none of its code.
static int agree_terms(AnyrtModule *copy, const AnyrtModule *old, Purpose purpose) {
  const AnyrtModule *model = old ? old : purpose.instead_of;
  AnyrtFunction *inherited = model ? model->isolator : NULL;
  copy->isolator = anyrt_retain(purpose.isolator ? purpose.isolator : inherited);
  if (model) ANYRT_TRY(contracts_inherit(copy, model));
  if (purpose.contract) ANYRT_TRY(contracts_add(copy, purpose.contract));
  if (old && old->version) ANYRT_TRY(requirements_check_users(copy));
  if (copy->is_python) return 0;  // its exports are not yet known
  return contracts_check(copy, copy->contracts);
}

// Other threads may load meanwhile, since the search may import a package.
static int find_required(const char *name, char **out) {
  unlock_loads();
  int status = python_file_find(name, out);
  lock_loads();
  return status;
}

static int open_parsed(AnyrtModule *copy, Purpose purpose, AnyrtModule **out);

// Gives a new reference to the loaded module for an entry of a plan.
static int open_required(AnyrtModule *required, AnyrtModule **out) {
  ANYRT_TRY(find_twin(required, (Purpose){0}, out));
  if (*out) return 0;
  if (required->load) return anyrt_raise("ValueError", "it has been unloaded meanwhile");
  ANYRT_TRY(check_loads_under_way(required));
  if (open_parsed(required, (Purpose){0}, out) == 0) return 0;
  if (!required->is_python || !error_is("LoadError")) return -1;
  // Another thread may have run the same file meanwhile, and been first to take its names.
  AnyrtError *error = anyrt_error_fetch();
  int status = find_twin(required, (Purpose){0}, out);
  if (status == 0 && !*out) return anyrt_error_raise_take(error);
  anyrt_release(error);
  return status;
}

// Has `user` hold a plugin that it requires, which is loaded first if need be.
static int bring_in(AnyrtModule *user, AnyrtModule *required) {
  // The slot comes first: a failed load takes back only the modules that it holds.
  ANYRT_TRY(array_append(user->held, anyrt_any_none()));
  AnyrtModule *loaded;
  if (open_required(required, &loaded) != 0) {
    if (error_is("KeyboardInterrupt")) return -1;
    return error_reword("LoadError", "it requires '%s', which failed to load: ", required->path);
  }
  user->held->values[user->held->size - 1] = anyrt_any_object(loaded);
  return 0;
}

// The last step of a load. A search or a Python file may have let another thread in, so the
// loaded versions are sought again.
static int open_unless_loaded(AnyrtModule *copy, Purpose purpose, const AnyrtArray *required,
                              AnyrtModule **out) {
  AnyrtModule *twin = NULL;
  if (required->size) ANYRT_TRY(find_twin(copy, purpose, &twin));
  if (twin) {
    *out = twin;
    return 0;
  }
  AnyrtModule *old;
  ANYRT_TRY(find_older(copy, purpose, &old));
  int status = open_module(copy, old, purpose.need, required);
  anyrt_release(old);
  if (status == 0) *out = object_retain(copy);
  return status;
}

// Sets `*out` to a new reference to the module that stands for a parsed copy.
static int open_parsed(AnyrtModule *copy, Purpose purpose, AnyrtModule **out) {
  AnyrtModule *old;
  ANYRT_TRY(find_older(copy, purpose, &old));
  int status = agree_terms(copy, old, purpose);
  anyrt_release(old);
  AnyrtArray *required = NULL;
  if (status == 0) status = requirements_plan(copy, find_required, &required);
  ANYRT_TRY(status);
  copy->earlier_loads = load_count;
  // An isolated plugin's requirements are loaded where it runs.
  for (size_t i = 0; i < required->size && status == 0 && !copy->isolator; i++) {
    status = bring_in(copy, required->values[i].as.pointer);
  }
  if (status == 0) status = open_unless_loaded(copy, purpose, required, out);
  if (status != 0) unload_brought_in(copy);
  object_release(required);
  return status;
}

// Likewise for an unparsed copy.
static int find_or_open(AnyrtModule *copy, Purpose purpose, AnyrtModule **out) {
  AnyrtModule *twin = NULL;
  ANYRT_TRY(find_twin(copy, purpose, &twin));
  if (twin) {
    *out = twin;
    return 0;
  }
  ANYRT_TRY(check_loads_under_way(copy));
  ANYRT_TRY(module_parse(copy));
  return open_parsed(copy, purpose, out);
}

// Loads an unparsed copy of the file at `path`, and takes the copy.
static int load_copy(AnyrtModule *copy, const char *path, Purpose purpose, AnyrtModule **out) {
  lock_loads();
  int status = find_or_open(copy, purpose, out);
  unlock_loads();
  if (status != 0) return module_fail_load(copy, path);
  object_release(copy);
  return 0;
}

static int load_file(const char *path, Purpose purpose, AnyrtModule **out) {
  AnyrtModule *copy;
  if (module_copy(path, &copy) != 0) return module_raise_load_error(path);
  return load_copy(copy, path, purpose, out);
}

static int load_dependency(const Need *need, AnyrtModule **out) {
  return load_file(need->path, (Purpose){.need = need}, out);
}

int anyrt_module_load(const char *path, AnyrtModule **out) {
  ANYRT_TRY(anyrt_init());
  if (!search_is_bare_name(path)) return load_file(path, (Purpose){0}, out);
  char *found;
  ANYRT_TRY(search_plugin(path, SEEK_LIBRARY, &found));
  int status = load_file(found, (Purpose){0}, out);
  free(found);
  return status;
}

int load_with(const char *path, AnyrtModule *instead_of, AnyrtFunction *contract,
              AnyrtFunction *isolator, AnyrtModule **out) {
  ANYRT_TRY(load_file(path, (Purpose){NULL, instead_of, contract, isolator}, out));
  // This is due only if the file was loaded already.
  if (instead_of && *out != instead_of) anyrt_module_unload(instead_of);
  return 0;
}

int anyrt_module_reload(AnyrtModule *module, AnyrtModule **out) {
  return load_with(module->origin, module, NULL, NULL, out);
}

int load_bytes(const char *path, const char *origin, AnyrtSpan content, AnyrtModule **out) {
  AnyrtModule *copy;
  if (module_copy_bytes(path, origin, content, &copy) != 0) return module_raise_load_error(path);
  return load_copy(copy, path, (Purpose){0}, out);
}

int load_original(AnyrtModule *module, AnyrtAny *out) {
  size_t size = module->image.size;
  char *content = allocate(size, 1);
  if (!content) return -1;
  lock_loads();
  bool retired = !module->original.data;
  bool whole = false;
  int status = retired ? 0 : file_read_mapping(module->original, content, &whole);
  unlock_loads();
  if (status == 0 && whole && digest_bytes(content, size) == module->digest) {
    status = anyrt_bytes_new(content, size, out);
  } else if (status == 0) {
    status = anyrt_raise("RuntimeError", "the content of '%s' is gone: %s", module->path,
                         retired ? "this version has been unloaded or replaced"
                                 : "the file was overwritten after it was loaded");
  }
  free(content);
  return status;
}
