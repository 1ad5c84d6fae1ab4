// What comes before and after Silero: framing the samples, and deciding.
#include <anyrt/plugin.h>
#include <string.h>

enum { CONTEXT = 64, FRAME = 512, WINDOW = CONTEXT + FRAME };

// For each of n streams, puts a frame of samples behind the end of the one before.
ANYRT_FUNCTION(None, frame, (TensorOf("(n, 512), int16, dense"), samples),
               (TensorOf("(n, 64), float32, dense"), context),
               (TensorOf("(n, 576), float32, dense, writable"), window),
               (TensorOf("(n, 64), float32, dense, writable"), next_context)) {
  for (int64_t stream = 0; stream < samples->shape[0]; stream++) {
    const int16_t *from = (const int16_t *)samples->data + stream * FRAME;
    float *to = (float *)window->data + stream * WINDOW;
    memcpy(to, (const float *)context->data + stream * CONTEXT, CONTEXT * sizeof *to);
    for (int i = 0; i < FRAME; i++) to[CONTEXT + i] = (float)from[i] / 32768;
    memcpy((float *)next_context->data + stream * CONTEXT, to + FRAME, CONTEXT * sizeof *to);
  }
  return 0;
}

ANYRT_FUNCTION(None, decide, (TensorOf("(n,), float32, dense"), probability),
               (TensorOf("(n,), bool, dense, writable"), speech), (Float, threshold)) {
  for (int64_t stream = 0; stream < speech->shape[0]; stream++) {
    ((bool *)speech->data)[stream] = ((const float *)probability->data)[stream] >= threshold;
  }
  return 0;
}

ANYRT_PLUGIN(audio, frame, decide);
