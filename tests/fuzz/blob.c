// The tree of modules that TVM embeds in a library.
#include "harness.h"
#include "loader/tvm_library.h"

void fuzz(char *input, size_t size) {
  AnyrtModule *module;
  REQUIRE(module_new_empty("fuzzed.so", "", &module) == 0);
  if (succeeded(tvm_library_read_blob(module, (AnyrtSpan){input, size}))) {
    for (size_t i = 0; i < module->embedded_count; i++) touch(&module->embedded[i].payload);
  }
  anyrt_release(module);
}
