// Compiling CUDA source with NVRTC, which is opened only when the cache has no answer.
#ifndef CUDA_COMPILE_H_
#define CUDA_COMPILE_H_

#include "driver.h"

// Gives a cubin, which the caller frees. Raises BuildError with the compiler's log, or RuntimeError
// if NVRTC is missing.
int compile(AnyrtSpan source, Target target, char **out);

#endif
