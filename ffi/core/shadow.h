// A shadow is a dense, aligned copy that stands in for a tensor which some code cannot be given.
// What the code writes to the shadow is written back, so the effect is that of using the original.
#ifndef ANYRT_CORE_SHADOW_H_
#define ANYRT_CORE_SHADOW_H_

#include "core/tensor.h"

// The arguments of one call, of which some have shadows.
typedef struct Shadows {
  const AnyrtAny *originals;
  AnyrtAny *args;    // what to pass
  uint64_t *hashes;  // of each shadow as it was made
  int32_t count;
} Shadows;

int shadows_new(const AnyrtAny *args, int32_t count, Shadows *out);

// Puts a shadow in the place of argument `index`, a tensor.
int shadows_open(Shadows *shadows, int32_t index);

// Writes back and frees the shadows of a call that gave `status`, and returns that. If a read-only
// original has been written to, it raises ValueError instead, naming `function`, and drops
// `*result`.
int shadows_close(Shadows *shadows, int status, const char *function, AnyrtAny *result);

#endif
