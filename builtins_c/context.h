#ifndef ANYRT_BUILTINS_CONTEXT_H_
#define ANYRT_BUILTINS_CONTEXT_H_

#include "builtins.h"

// The compiler gives each check a text that says which parameter or cast it is for. This is that
// text, to start an error with; or `fallback` if it is None.
static inline const char *context_of(const AnyrtAny *context, const char *fallback) {
  AnyrtSpan text = anyrt_any_span(context);
  return text.size ? text.data : fallback;
}

#endif
