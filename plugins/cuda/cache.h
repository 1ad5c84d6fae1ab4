// Compiled kernels on disk. The cache is only an aid: a failure to read or write it is a miss.
#ifndef CUDA_CACHE_H_
#define CUDA_CACHE_H_

#include <anyrt/anyrt.h>

// The bytes stored under `key`, which the caller frees; or NULL.
char *cache_find(const char *key);

void cache_store(const char *key, AnyrtSpan binary);

#endif
