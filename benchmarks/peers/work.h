// The work behind the calls, shared by every binding so that only the bindings differ.
#ifndef BENCHMARK_WORK_H_
#define BENCHMARK_WORK_H_

#include <stdint.h>

enum { MADE_SIZE = 16 };

static inline double add_first(const void *a, const void *b, void *out) {
  return *(float *)out = *(const float *)a + *(const float *)b;
}

static inline float *fill(void *data) {
  for (int i = 0; i < MADE_SIZE; i++) ((float *)data)[i] = (float)i;
  return (float *)data;
}

#endif
