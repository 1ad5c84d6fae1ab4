// Types and casts. A type is parsed from text such as "int32", "list[str]" or
// "Tensor[(n, 3), float32, dense]"; docs/types.md has the grammar. A cast succeeds only if the
// value survives it.
#ifndef ANYRT_TYPE_H_
#define ANYRT_TYPE_H_

#include <anyrt/value.h>

typedef struct AnyrtType AnyrtType;  // an object

// Raises ValueError, with the position, if `text` is no type.
ANYRT_API int anyrt_type_parse(const char *text, AnyrtType **out);

// Whether `value` casts to `type`; never raises. Unless `out` is NULL, it gets the owned result.
ANYRT_API bool anyrt_try_cast(const AnyrtAny *value, const AnyrtType *type, AnyrtAny *out);

// Like anyrt_try_cast, but raises a TypeError that names the type and what came.
ANYRT_API int anyrt_cast(const AnyrtAny *value, const AnyrtType *type, AnyrtAny *out);

// The two casts that variadic functions need most. The span is borrowed from `value`.
ANYRT_API int anyrt_cast_int(const AnyrtAny *value, int64_t *out);
ANYRT_API int anyrt_cast_string(const AnyrtAny *value, AnyrtSpan *out);

#endif
