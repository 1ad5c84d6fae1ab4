// The table of bridge.h.
#include <stdlib.h>

#include "base/error.h"
#include "bridge/parts.h"
#include "call/registry.h"
#include "call/undeclared.h"
#include "loader/hosting/isolated.h"
#include "loader/hosting/listing.h"
#include "loader/load.h"
#include "loader/python_file.h"
#include "loader/read.h"
#include "loader/search.h"
#include "value/bytes.h"
#include "value/map.h"
#include "value/opaque.h"
#include "value/tensor_walk.h"
#include "vm/run.h"

static int register_python(const char *name, AnyrtFunction *function, int claim, bool at_once) {
  Owner owner = {"Python", NULL};
  if (at_once) return registry_set_at_once(name, function, owner, (Claim)claim);
  return registry_set(name, function, owner, (Claim)claim);
}

static int owning_module(const char *name, AnyrtAny *out) {
  AnyrtObject *module;
  anyrt_release(registry_find(name, &module));
  *out = anyrt_any_object(module);
  return 0;
}

static int find_plugin(const char *name, bool python_too, AnyrtAny *out) {
  char *path;
  ANYRT_TRY(search_plugin(name, python_too ? SEEK_EITHER : SEEK_LIBRARY, &path));
  int status = anyrt_bytes_new(path, strlen(path), out);
  free(path);
  return status;
}

static int find_opened(const char *name, AnyrtAny *out) {
  AnyrtArray *modules;
  ANYRT_TRY(module_list(&modules));
  const AnyrtModule *found = NULL;
  runtime_lock();
  for (size_t i = 0; i < modules->size && !found; i++) {
    const AnyrtModule *module = modules->values[i].as.pointer;
    if (module->opener && module->opener != &this_thread) continue;
    if (module->is_plugin && strcmp(module->name, name) == 0) found = module;
  }
  runtime_unlock();
  *out = anyrt_any_object(anyrt_retain(found));
  object_release(modules);
  return 0;
}

static bool type_fits_as_is(const Node *type, const AnyrtAny *value) {
  Scope scope;
  scope_init(&scope);
  return type_fit(type, value, &scope) == FIT_AS_IS;
}

const AnyrtBridge anyrt_private_bridge = {
    .describe_type = describe_type,
    .describe_function = describe_function,
    .describe_signature = describe_signature,
    .describe_module = describe_module,
    .describe_executable = describe_executable,
    .describe_device_code = describe_device_code,
    .describe_imports = describe_imports,
    .describe_vm = describe_vm,
    .describe_loaded = describe_loaded,
    .describe_exports = describe_exports,
    .describe_members = describe_members,
    .describe_declarations = describe_declarations,
    .describe_plugin_class = describe_plugin_class,
    .find_opened = find_opened,
    .describe_required = describe_required,
    .describe_names = describe_names,
    .describe_routine = describe_routine,
    .describe_links = describe_links,
    .describe_ancestry = describe_ancestry,
    .describe_class = describe_class,
    .register_python = register_python,
    .end_override = registry_end_override,
    .owning_module = owning_module,
    .find_plugin = find_plugin,
    .set_python_hook = python_file_set_hook,
    .list_plugins = listing_make,
    .module_read = module_read,
    .load_bytes = load_bytes,
    .load_with = load_with,
    .load_original = load_original,
    .isolated_export = isolated_export,
    .proxy_remote = proxy_remote,
    .proxy_attach = proxy_attach,
    .proxy_new = proxy_new,
    .object_upgrade = object_upgrade,
    .object_release_weak = object_release_weak,
    .set_registry_fallback = registry_set_fallback,
    .copy_prefer_memory = copy_prefer_memory,
    .profile_start = profile_start,
    .profile_stop = profile_stop,
    .blocks_in_use = pool_blocks_in_use,
    .map_previous = map_previous,
    .map_has_python_keys = map_has_python_keys,
    .map_attach = map_attach,
    .maps_may_be_edited = maps_may_be_edited,
    .set_tear_down_runner = module_set_tear_down_runner,
    .set_task_identifier = staging_set_task_identifier,
    .set_poll = run_set_poll,
    .set_run_finder = run_set_finder,
    .set_bytes_allocator = bytes_set_allocator,
    .object_new = object_new_zeroed,
    .class_at = class_at,
    .type_fits_as_is = type_fits_as_is,
    .spec_call = spec_call,
    .spec_find_misfit = spec_find_misfit,
    .python_object_new = python_object_new,
    .function_new = function_new,
    .error_new = error_new,
    .error_notes = error_notes,
    .tensor_wrap = tensor_wrap,
    .tensor_raise_packed = tensor_raise_packed,
    .tensor_take_legacy = tensor_take_legacy,
    .tensor_to_legacy = tensor_to_legacy,
    .call_with_owned_tensors = call_with_owned_tensors,
    .tensor_walk = tensor_walk,
};
