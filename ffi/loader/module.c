#include "loader/module.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/device.h"
#include "core/error.h"
#include "core/keeper.h"
#include "core/registry.h"
#include "core/value.h"

LoaderHooks loader;
static AnyrtModule *opened;

void module_enlist(AnyrtModule *module) {
  runtime_lock();
  module->next = opened;
  opened = module;
  runtime_unlock();
}

static void delist(const AnyrtModule *module) {
  runtime_lock();
  AnyrtModule **link = &opened;
  while (*link && *link != module) link = &(*link)->next;
  if (*link) *link = module->next;
  runtime_unlock();
}

int module_list(AnyrtArray **out) {
  AnyrtArray *modules;
  ANYRT_TRY(anyrt_array_new(0, &modules));
  int status = 0;
  runtime_lock();
  for (AnyrtModule *module = opened; module && status == 0; module = module->next) {
    // The slot comes first: a reference taken here could not be dropped under the lock.
    status = array_append(modules, anyrt_any_none());
    if (status != 0) break;
    if (object_upgrade(module))
      modules->values[modules->size - 1] = anyrt_any_object(module);
    else
      modules->size--;
  }
  runtime_unlock();
  if (status == 0)
    *out = modules;
  else
    object_release(modules);
  return status;
}

static void tear_down(const AnyrtModule *module) {
  AnyrtError *pending = anyrt_error_fetch();  // a module may go while an error is on its way out
  module->teardown();
  anyrt_release(anyrt_error_fetch());
  this_thread.error = pending;
}

void module_retire(AnyrtModule *module) {
  if (module->source >= 0) close(module->source);
  module->source = -1;
  elf_free(&module->elf);
  image_unmap(&module->image);
  image_close_descriptor(&module->image);
}

static void destroy_module(void *object) {
  AnyrtModule *module = object;
  delist(module);
  keeper_remove(&module->object);
  if (module->teardown) tear_down(module);
  for (size_t i = 0; i < module->class_count; i++) class_forget_members(module->classes[i]);
  for (Export *export = module->exports; module->export_count--; export++) {
    free(export->name);
    free((char *)export->spec.name);
    free((char *)export->spec.doc);
    anyrt_release(export->type);
  }
  for (Embedded *embedded = module->embedded; module->embedded_count--; embedded++) {
    free(embedded->kind);
    anyrt_release(embedded->functions);
    any_release(&embedded->payload);
  }
  anyrt_release(module->executable);
  module_retire(module);
  image_free(&module->image, module->disposable);
  anyrt_release(module->held);
  free(module->classes);
  free(module->exports);
  free(module->embedded);
  free(module->name);
  free(module->path);
}

const char *module_label(const AnyrtModule *module) {
  const char *slash = strrchr(module->path, '/');
  return slash ? slash + 1 : module->path;
}

int module_new_empty(const char *path, AnyrtModule **out) {
  AnyrtModule *module = object_new_zeroed(sizeof *module, TYPE_MODULE, destroy_module);
  if (!module) return -1;
  module->source = module->image.fd = -1;
  module->path = duplicate(path, strlen(path));
  const char *stem = module->path ? module_label(module) : "";
  if (starts_with(stem, "lib") && stem[3] != '.') stem += 3;
  if (!module->path || !(module->name = duplicate(stem, strcspn(stem, "."))) ||
      anyrt_array_new(0, &module->held)) {
    object_release(module);
    return -1;
  }
  *out = module;
  return 0;
}

int module_new(const char *path, int source, AnyrtModule **out) {
  AnyrtModule *module;
  if (module_new_empty(path, &module) != 0) {
    close(source);
    return -1;
  }
  module->source = source;
  if (image_read(source, module_label(module), &module->image) != 0) {
    object_release(module);
    return -1;
  }
  module->digest = hash_bytes(module->image.bytes, module->image.size);
  *out = module;
  return 0;
}

int module_copy(const char *path, AnyrtModule **out) {
  char *real = realpath(path, NULL);
  int source = real ? open(real, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;  // a pipe would block
  int status = source < 0 ? raise_errno("") : module_new(real, source, out);
  free(real);
  return status;
}

Export *module_add_export(AnyrtModule *module, const char *scope, const char *name, ExportKind kind,
                          const Elf64_Sym *code) {
  if (!elf_maps(&module->elf, code->st_value, 1, PF_X)) {
    anyrt_raise("ValueError", "its symbol %s is no function", elf_name(&module->elf, code));
    return NULL;
  }
  Export *export = append(&module->exports, &module->export_count, sizeof *export);
  if (!export) return NULL;
  export->kind = kind;
  export->offset = code->st_value;
  Text full = {0};
  text_printf(&full, "%s%s%s", scope ? scope : "", scope ? "." : "", name);
  bool made =
      (export->spec.name = text_finish(&full)) && (export->name = duplicate(name, strlen(name)));
  return made ? export : NULL;
}

static int compare_exports(const void *a, const void *b) {
  return strcmp(((const Export *)a)->name, ((const Export *)b)->name);
}

void module_sort_exports(AnyrtModule *module) {
  if (!module->export_count) return;
  qsort(module->exports, module->export_count, sizeof(Export), compare_exports);
}

const Export *module_export(const AnyrtModule *module, const char *name) {
  if (!module->export_count) return NULL;
  return bsearch(&(Export){.name = (char *)name}, module->exports, module->export_count,
                 sizeof(Export), compare_exports);
}

int module_parse(AnyrtModule *module) {
  Image *image = &module->image;
  AnyrtSpan content = {image->bytes, image->size};
  if (loader.is_executable(content)) {
    ANYRT_TRY(loader.read_executable(content, &module->executable));
  } else {
    ANYRT_TRY(elf_parse(image->bytes, image->size, &module->elf));
    ANYRT_TRY(manifest_read(module));
    ANYRT_TRY(tvm_library_read(module));
  }
  module_sort_exports(module);
  return 0;
}

int module_raise_load_error(const char *path) {
  return error_reword("LoadError", "cannot load '%s': ", path);
}

int module_read(const char *path, AnyrtModule **out) {
  AnyrtModule *module = NULL;
  if (module_copy(path, &module) || module_parse(module)) {
    anyrt_release(module);
    return module_raise_load_error(path);
  }
  *out = module;
  return 0;
}

bool module_runs(const AnyrtModule *module, const char *name) {
  size_t cursor = 0;
  for (const char *found;
       module->executable && (found = loader.next_function(module->executable, &cursor));) {
    if (strcmp(found, name) == 0) return true;
  }
  return false;
}

int module_hold(AnyrtModule *module, const void *object) {
  runtime_lock();
  int status = array_append(module->held, anyrt_any_object(object));
  runtime_unlock();
  return status;
}

int embedded_load(Embedded *embedded, const AnyrtMap **out) {
  if ((*out = __atomic_load_n(&embedded->functions, __ATOMIC_ACQUIRE))) return 0;
  const AnyrtDeviceTable *table = device_table_for_module(embedded->kind);
  if (!table) {
    return anyrt_raise("RuntimeError",
                       "the library holds '%s' code, and no loaded plugin provides "
                       "that device; load the device's plugin first",
                       embedded->kind);
  }
  AnyrtMap *functions, *earlier = NULL;
  ANYRT_TRY(table->load_module(anyrt_any_span(&embedded->payload), &functions));
  if (!__atomic_compare_exchange_n(&embedded->functions, &earlier, functions, false,
                                   __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
    object_release(functions);  // another thread was first
  }
  *out = earlier ? earlier : functions;
  return 0;
}

static bool is_visible(const Export *export) {
  return export && (export->kind == EXPORT_PLUGIN || export->kind == EXPORT_PACKED);
}

size_t module_offer_near(const AnyrtModule *module, NearNames *near) {
  size_t count = 0;
  for (size_t i = 0; i < module->export_count; i++) {
    if (!is_visible(&module->exports[i])) continue;
    count++;
    if (near)
      near_names_offer(near, module->exports[i].name, module->has_kernels ? "kernel" : "function",
                       module_label(module));
  }
  return count;
}

int module_find(AnyrtModule *module, const char *name, AnyrtFunction **out) {
  const Export *export = module_export(module, name);
  *out = NULL;
  return is_visible(export) ? function_new(&export->spec, &module->object, out) : 0;
}

int anyrt_module_get(AnyrtModule *module, const char *name, AnyrtFunction **out) {
  if (module->get) return module->get(module, name, out);
  if (module->executable && strcmp(name, "vm_load_executable") == 0) {
    FunctionSpec spec = {loader.load_executable, module, NULL, 0, "vm_load_executable", ""};
    return function_new(&spec, &module->object, out);
  }
  AnyrtFunction *function;
  ANYRT_TRY(module_find(module, name, &function));
  if (function) {
    *out = function;
    return 0;
  }
  Text text = {0};
  text_printf(&text, "'%s' has no function '%s'", module_label(module), name);
  NearNames near = {.wanted = name};
  module_offer_near(module, &near);
  near_names_report(&near, "  ", &text);
  if (module_runs(module, name)) module_hint(module, name, &text);
  registry_hint_at(name, &text);
  return error_raise_text("NotInModuleError", &text, NULL);
}

void module_hint(const AnyrtModule *module, const char *name, Text *text) {
  if (module_runs(module, name)) {
    text_printf(text,
                "\n  '%s' is a function of the executable in %s; create a VM and fetch it "
                "with vm[\"%s\"] or anyrt_vm_get",
                name, module_label(module), name);
  } else if (is_visible(module_export(module, name)) && !module->is_plugin) {
    text_printf(text,
                "\n  '%s' is exported by %s; fetch it with module[\"%s\"] or anyrt_module_get",
                name, module_label(module), name);
  }
}
