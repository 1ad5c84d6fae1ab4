// The builtins are written like any plugin, against the public headers. Since their names are
// TVM's, each file lists its functions in a table instead of in ANYRT_PLUGIN.
#ifndef ANYRT_BUILTINS_H_
#define ANYRT_BUILTINS_H_

#define ANYRT_EXPORT_ extern
#include <anyrt/plugin.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Builtin {
  const char *name, *signature;
  AnyrtBody body;
  uint32_t flags;
  const char *doc;
} Builtin;

#define BUILTIN(name, function, flags, doc) \
  {name, anyrt_signature_##function, anyrt_body_##function, flags, doc}
#define QUICK_AND_PURE (ANYRT_QUICK | ANYRT_PURE)

// Each ends with a NULL name.
extern const Builtin check_builtins[], shape_builtins[], tensor_builtins[], control_builtins[],
    print_builtins[], set_builtins[], sort_builtins[], program_builtins[];

// calloc, raising MemoryError.
static inline void *allocate_items(int64_t count, size_t size) {
  void *items = calloc(count ? (size_t)count : 1, size);
  if (!items) anyrt_raise("MemoryError", "cannot allocate %" PRId64 " items", count);
  return items;
}

#endif
