#ifndef CUDA_SHAPE_H_
#define CUDA_SHAPE_H_

// Registers device.cuda.shape_to_tensor.
int shape_register(void);

#endif
