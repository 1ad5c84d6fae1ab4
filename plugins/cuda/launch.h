// Device code, which is loaded on each GPU when a kernel of it is first launched there.
#ifndef CUDA_LAUNCH_H_
#define CUDA_LAUNCH_H_

#include <pthread.h>

#include "driver.h"
#include "payload.h"

typedef struct Code {
  AnyrtSpan source;  // if `data` is NULL, `image` is for every architecture
  const char *image;
  int architecture;  // for which `image` was compiled
  pthread_mutex_t lock;
  void *modules[MOST_GPUS];
} Code;

typedef struct Kernel {
  Code *code;
  const char *name;
  void *functions[MOST_GPUS];
} Kernel;

// Queues the kernel, with a pointer to each of its parameters. An empty grid or block runs nothing.
int launch(Kernel *kernel, int32_t id, const uint32_t numbers[LAUNCH_NUMBERS], void **parameters);

void code_unload(Code *code);

#endif
