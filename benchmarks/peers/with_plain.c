// Plain C functions, for cffi and ctypes.
#include <stdlib.h>

#include "work.h"

void nothing(void) {}
int64_t add(int64_t a, int64_t b) { return a + b; }
const char *echo(const char *text) { return text; }
double arrays(void *a, void *b, void *out) { return add_first(a, b, out); }
void make(void *out) { fill(out); }
int64_t call(int64_t (*function)(int64_t), int64_t x) { return function(x); }

int64_t total(const int64_t *items, int64_t count) {
  int64_t sum = 0;
  while (count--) sum += *items++;
  return sum;
}
