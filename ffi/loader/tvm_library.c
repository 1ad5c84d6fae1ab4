#include "loader/tvm_library.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/value.h"
#include "loader/exports.h"
#include "loader/reader.h"

#define PREFIX "__tvm_ffi_"

static int read_embedded(AnyrtModule *module, AnyrtSpan kind, AnyrtSpan payload) {
  if (span_is(kind, "relax.VMExecutable") && !module->executable) {
    return loader.read_executable(payload, &module->executable);
  }
  Embedded *embedded = append(&module->embedded, &module->embedded_count, sizeof *embedded);
  if (!embedded || !(embedded->kind = duplicate(kind.data, kind.size))) return -1;
  return anyrt_bytes_new(payload.data, payload.size, &embedded->payload);
}

// The blob is a tree of modules. The shape of the tree does not matter, since all of them serve
// the one library.
int tvm_library_read_blob(AnyrtModule *module, AnyrtSpan blob) {
  Reader outer = {blob, false};
  Reader reader = {read_string(&outer), outer.overrun};
  size_t rows = read_count(&reader, 8);
  read_bytes(&reader, 8 * rows);
  read_bytes(&reader, 8 * read_count(&reader, 8));
  for (size_t i = 1; i < rows && !reader.overrun; i++) {
    AnyrtSpan kind = read_string(&reader);
    if (span_is(kind, "_lib")) continue;
    AnyrtSpan payload = read_string(&reader);
    if (!reader.overrun) ANYRT_TRY(read_embedded(module, kind, payload));
  }
  if (!reader.overrun && rows >= 2) return 0;
  return anyrt_raise("ValueError", "the file is damaged: its embedded modules are cut short");
}

int tvm_library_read(AnyrtModule *module) {
  const Elf *elf = &module->elf;
  const Elf64_Sym *blob = elf_export(elf, PREFIX, "_library_bin");
  // TVM's code generator adds its own float16 conversions to every library.
  module->has_kernels = blob || elf_export(elf, "__truncsfhf2", "");
  if (blob) ANYRT_TRY(tvm_library_read_blob(module, elf_content(elf, blob)));
  for (size_t i = 0; i < elf->export_count; i++) {
    const char *name = elf_name(elf, elf->exports[i]);
    if (!starts_with(name, PREFIX)) continue;
    name += strlen(PREFIX);
    if (starts_with(name, "_library_") || starts_with(name, "_metadata_") ||
        starts_with(name, "_doc_")) {
      continue;
    }
    // Beside an executable, a weak "main" is an alias of some kernel, and not the model's main.
    bool alias = strcmp(name, "main") == 0 && ELF64_ST_BIND(elf->exports[i]->st_info) == STB_WEAK;
    if (alias && module->executable) continue;
    ExportKind kind = starts_with(name, "__vmtir__") ? EXPORT_HIDDEN : EXPORT_PACKED;
    Export *export = module_add_export(module, NULL, name, kind, elf->exports[i]);
    if (!export) return -1;
    export->spec.flags = module->has_kernels ? FUNCTION_KERNEL : FUNCTION_FOREIGN;
  }
  return 0;
}

// Kernels reach the runtime through variables, each named "__" and then a function.
static void fill_slots(const AnyrtModule *module) {
  for (size_t i = 0; i < module->elf.export_count; i++) {
    const Elf64_Sym *slot = module->elf.exports[i];
    const char *name = elf_name(&module->elf, slot);
    const Binding *binding =
        starts_with(name, "__TVM") ? binding_find(loader.bindings, name + 2) : NULL;
    uintptr_t value = binding ? (uintptr_t)binding->address : 0;
    if (strcmp(name, PREFIX "_library_ctx") == 0) value = (uintptr_t)module;
    if (value && elf_maps(&module->elf, slot->st_value, sizeof value, PF_W)) {
      memcpy((void *)(module->image.base + slot->st_value), &value, sizeof value);
    }
  }
}

static int read_doc(const AnyrtModule *module, Export *export) {
  const Elf64_Sym *getter = elf_export(&module->elf, PREFIX "_doc_", export->name);
  if (!getter) return 0;
  FunctionSpec spec = {(AnyrtBody)(module->image.base + getter->st_value), .name = export->name};
  AnyrtAny doc;
  ANYRT_TRY(spec_call(&spec, NULL, 0, &doc));
  AnyrtSpan text = anyrt_any_span(&doc);
  export->spec.doc = duplicate(text.data, text.size);
  any_release(&doc);
  return export->spec.doc ? 0 : -1;
}

int tvm_library_open(AnyrtModule *module) {
  fill_slots(module);
  for (size_t i = 0; i < module->export_count; i++) {
    if (module->exports[i].kind == EXPORT_PACKED) ANYRT_TRY(read_doc(module, &module->exports[i]));
  }
  // The weights now live in aligned tensors, and the library itself never reads them.
  AnyrtSpan blob = elf_content(&module->elf, elf_export(&module->elf, PREFIX, "_library_bin"));
  if (blob.data) image_discard(&module->image, blob);
  return 0;
}
