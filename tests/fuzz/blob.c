// The tree of modules that TVM embeds in a library.
#include "harness.h"
#include "loader/elf/tables.h"
#include "loader/tvm_library.h"

void fuzz(char *input, size_t size) {
  AnyrtModule *module;
  REQUIRE(module_new_empty("fuzzed.so", "", &module) == 0);
  // A const_loader is checked against the symbols of its library.
  ElfSymbol kernel = {.name = "__tvm_ffi_main"};
  Elf library = {.defined = &kernel, .defined_count = 1};
  module->elf = &library;
  if (succeeded(tvm_library_read_blob(module, (AnyrtSpan){input, size}))) {
    for (size_t i = 0; i < module->embedded_count; i++) touch(&module->embedded[i].payload);
  }
  module->elf = NULL;
  anyrt_release(module);
}
