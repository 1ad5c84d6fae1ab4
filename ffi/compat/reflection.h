// What C++ plugins register as they load. The code of such a plugin is never unmapped, so what is
// recorded is never freed.
#ifndef ANYRT_COMPAT_REFLECTION_H_
#define ANYRT_COMPAT_REFLECTION_H_

#include "compat/compat.h"

enum {
  IS_WRITABLE = 1,
  HAS_DEFAULT = 2,
  IS_STATIC = 4,
  DEFAULT_IS_FACTORY = 32,
  NOT_IN_INIT = 512,
  KEYWORD_ONLY = 1024,
  SETTER_IS_FUNCTION = 2048
};

typedef struct MethodInfo {
  AnyrtSpan name, doc, metadata;
  int64_t flags;
  AnyrtAny method;
} MethodInfo;

typedef struct FieldInfo {
  AnyrtSpan name, doc, metadata;
  int64_t flags, size, alignment, offset;
  int (*get)(void *field, AnyrtAny *out);
  union {
    int (*set)(void *field, const AnyrtAny *value);
    AnyrtFunction *setter;
  };
  AnyrtAny fallback;
  int32_t static_type;
} FieldInfo;

typedef struct Metadata {
  AnyrtSpan doc;
  int (*create)(AnyrtObject **out);
  int32_t size, equality;
} Metadata;

// What a registration call returns for `status`. A failure would throw inside a C++ constructor and
// abort the process, so during a load it is kept, and fails the load instead.
int registration_status(int status);

// Zeroed memory that stays reachable for good. Readers take no lock, so a table that has been
// outgrown cannot be freed either.
void *allocate_for_good(size_t count, size_t size);

// The arguments of a registration last only for the call. This points `text` at a lasting copy.
int keep_text(AnyrtSpan *text);

// The class, if it is for the caller to describe. Plugins that share a header each describe its
// classes, and the first description stands.
Class *class_to_describe(int32_t type);

int class_add_reflected(Class *class, const char *name, MemberKind kind, FunctionSpec spec);

// The body that sets a field, given (object, value). Its context is the FieldInfo.
int set_field(void *context, const AnyrtAny *args, int32_t count, AnyrtAny *result);

// attributes.c: gives a class an attribute, unless it has it.
int attribute_add(int32_t type, const AnyrtSpan *name, const AnyrtAny *value);

#endif
