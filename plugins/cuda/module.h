// Turning an embedded module into functions that launch its kernels.
#ifndef CUDA_MODULE_H_
#define CUDA_MODULE_H_

#include <anyrt/anyrt.h>

// The device table's `select` and `load_module`. Kernels run on the device last selected.
int module_select(int32_t id);
int module_load(AnyrtSpan bytes, AnyrtMap **out);

#endif
