#ifndef ANYRT_BUILTINS_RENDER_H_
#define ANYRT_BUILTINS_RENDER_H_

#include "builtins.h"

// Writes a value much as Python would print it, and a tensor much as NumPy would.
int render(FILE *out, const AnyrtAny *value);

void render_extents(FILE *out, const int64_t *extents, size_t count);

#endif
