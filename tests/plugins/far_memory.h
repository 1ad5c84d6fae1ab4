// Memory for pretended devices. A far address has a bit set that no mapping has, so the host faults
// if it touches one.
#ifndef FAR_MEMORY_H_
#define FAR_MEMORY_H_

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FAR_BIT ((uintptr_t)1 << 54)

static long far_blocks;

// Ends the process if the address is the host's.
static inline void *near(const void *far) {
  if (!((uintptr_t)far & FAR_BIT)) {
    fprintf(stderr, "the host address %p was taken for the device's\n", far);
    abort();
  }
  return (void *)((uintptr_t)far ^ FAR_BIT);
}

// NULL for a gibibyte or more. The block is filled, so that no test passes on lucky zeros.
static inline void *far_allocate(size_t bytes) {
  void *memory;
  if (bytes >> 30 || posix_memalign(&memory, 64, bytes) != 0) return NULL;
  __atomic_add_fetch(&far_blocks, 1, __ATOMIC_RELAXED);
  return (void *)((uintptr_t)memset(memory, 0xA5, bytes) | FAR_BIT);
}

static inline void far_free(void *far) {
  __atomic_sub_fetch(&far_blocks, 1, __ATOMIC_RELAXED);
  free(near(far));
}

#endif
