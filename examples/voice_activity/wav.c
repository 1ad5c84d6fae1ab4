// A plugin that cuts a WAV file into the frames that Silero VAD takes: 512 new samples at 16 kHz,
// after the 64 before them.
#include <anyrt/plugin.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RATE = 16000, HOP = 512, CONTEXT = 64 };
enum { PCM = 1, IEEE_FLOAT = 3, EXTENSIBLE = 0xFFFE };

typedef struct Wav {
  const char *path;
  FILE *file;
  uint32_t encoding, channels, rate, sample_size;
  int64_t count;  // of samples in each channel
} Wav;

static int refuse(const Wav *wav, const char *cause) {
  return anyrt_raise("ValueError", "cannot use '%s': %s", wav->path, cause);
}

static uint32_t little_endian(const uint8_t *bytes, uint32_t size) {
  uint32_t value = 0;
  while (size--) value = value << 8 | bytes[size];
  return value;
}

static int read_format(Wav *wav, uint32_t size) {
  uint8_t format[40] = {0};
  if (size < 16 || !fread(format, size < sizeof format ? size : sizeof format, 1, wav->file)) {
    return refuse(wav, "its format chunk is cut short");
  }
  wav->encoding = little_endian(format, 2);
  if (wav->encoding == EXTENSIBLE) wav->encoding = little_endian(format + 24, 2);
  wav->channels = little_endian(format + 2, 2);
  wav->rate = little_endian(format + 4, 4);
  uint32_t bits = little_endian(format + 14, 2);
  wav->sample_size = (bits + 7) / 8;
  if (wav->encoding == PCM ? bits < 8 || bits > 32
                           : wav->encoding != IEEE_FLOAT || (bits != 32 && bits != 64)) {
    return anyrt_raise("ValueError",
                       "cannot use '%s': expected PCM or float samples, got encoding %u with %u "
                       "bits; convert it, as with `sox in.wav -b 16 -e signed out.wav`",
                       wav->path, wav->encoding, bits);
  }
  if (wav->channels >= 1 && wav->rate >= 4000 && wav->rate <= 768000) return 0;
  return anyrt_raise(
      "ValueError", "cannot use '%s': expected 1 or more channels at 4 to 768 kHz, got %u at %u Hz",
      wav->path, wav->channels, wav->rate);
}

static bool is_tag(const uint8_t *bytes, const char *tag) { return memcmp(bytes, tag, 4) == 0; }

// Leaves the file at the first sample.
static int read_header(Wav *wav) {
  uint8_t bytes[12];
  long end = fseek(wav->file, 0, SEEK_END) == 0 ? ftell(wav->file) : -1;
  if (end < 0 || fseek(wav->file, 0, SEEK_SET) != 0) {
    return refuse(wav, "expected a file, got a pipe");
  }
  if (!fread(bytes, 12, 1, wav->file)) {
    return refuse(wav, ferror(wav->file) ? strerror(errno) : "it is empty or cut short");
  }
  if (!(is_tag(bytes, "RIFF") || is_tag(bytes, "RF64")) || !is_tag(bytes + 8, "WAVE")) {
    return refuse(wav,
                  "it is not a little-endian WAV file; convert it, as with `ffmpeg -i in out.wav`");
  }
  while (fread(bytes, 8, 1, wav->file)) {
    long size = little_endian(bytes + 4, 4), start = ftell(wav->file);
    if (is_tag(bytes, "fmt ")) ANYRT_TRY(read_format(wav, (uint32_t)size));
    if (is_tag(bytes, "data")) {
      if (!wav->channels) return refuse(wav, "its samples come before their format");
      // A recorder that streams cannot know the size, and writes 0 or a huge number.
      if (size == 0 || size == UINT32_MAX || size > end - start) size = end - start;
      wav->count = size / wav->channels / wav->sample_size;
      return wav->count ? 0 : refuse(wav, "it holds no samples");
    }
    fseek(wav->file, start + size + size % 2, SEEK_SET);
  }
  return refuse(wav, "it is cut short before its samples");
}

static float decode(const Wav *wav, const uint8_t *bytes) {
  if (wav->encoding == PCM && wav->sample_size == 1) return (float)(bytes[0] - 128) / 128;
  if (wav->encoding == PCM) {
    return (float)(int32_t)(little_endian(bytes, wav->sample_size) << (32 - 8 * wav->sample_size)) /
           0x1p31f;
  }
  union {
    float narrow;
    double wide;
  } real;
  memcpy(&real, bytes, wav->sample_size);
  return wav->sample_size == 4 ? real.narrow : (float)real.wide;
}

// Reads all samples, with the channels averaged.
static int read_mono(const Wav *wav, float *mono) {
  for (int64_t i = 0; i < wav->count; i++) {
    for (uint32_t channel = 0; channel < wav->channels; channel++) {
      uint8_t bytes[8];
      if (!fread(bytes, wav->sample_size, 1, wav->file)) {
        return refuse(wav, "reading its samples failed");
      }
      mono[i] += decode(wav, bytes) / (float)wav->channels;
    }
    if (!isfinite(mono[i])) return refuse(wav, "it holds a sample that is not a finite number");
  }
  return 0;
}

// Interpolates with a windowed sinc, which also removes what 16 kHz cannot hold.
static void resample(const Wav *wav, const float *from, float *to, int64_t count) {
  enum { LOBES = 8, STEPS = 256 };
  float kernel[LOBES * STEPS + 2] = {1};
  for (int i = 1; i < LOBES * STEPS; i++) {
    double x = M_PI * i / STEPS;
    kernel[i] = (float)(sin(x) / x * (1 + cos(x / LOBES)) / 2);
  }
  double step = (double)wav->rate / RATE, width = step > 1 ? step : 1;
  for (int64_t i = 0; i < count; i++) {
    double center = (double)i * step, sum = 0;
    for (int64_t j = (int64_t)ceil(center - LOBES * width); (double)j <= center + LOBES * width;
         j++) {
      if (j >= 0 && j < wav->count) {
        sum += from[j] * kernel[(int)(fabs((double)j - center) / width * STEPS + 0.5)];
      }
    }
    to[i] = (float)(sum / width);
  }
}

// Frames overlap, so they are a strided view of the samples.
static int read_frames(const Wav *wav, AnyrtTensor **out) {
  int64_t count = (wav->count * RATE + wav->rate - 1) / wav->rate;
  int64_t shape[] = {(count + HOP - 1) / HOP, CONTEXT + HOP}, strides[] = {HOP, 1};
  float *mono = calloc((size_t)wav->count, sizeof(float));
  float *samples = calloc((size_t)(CONTEXT + shape[0] * HOP), sizeof(float));
  int status = mono && samples ? read_mono(wav, mono)
                               : anyrt_raise("MemoryError", "'%s' is too long to hold", wav->path);
  if (status == 0 && wav->rate == RATE) {
    memcpy(samples + CONTEXT, mono, (size_t)count * sizeof(float));
  } else if (status == 0) {
    resample(wav, mono, samples + CONTEXT, count);
  }
  free(mono);
  if (status != 0) {
    free(samples);
    return -1;
  }
  DLTensor frames = {samples, ANYRT_CPU, 2, anyrt_dtype(kDLFloat, 32), shape, strides, 0};
  return anyrt_tensor_wrap(&frames, false, samples, free, out);
}

ANYRT_FUNCTION(TensorOf("(n, 576), float32"), frames, (String, path)) {
  Wav wav = {.path = path.data, .file = fopen(path.data, "rb")};
  if (!wav.file) return anyrt_raise("OSError", "cannot open '%s': %s", wav.path, strerror(errno));
  int status = read_header(&wav) ? -1 : read_frames(&wav, result);
  fclose(wav.file);
  return status;
}
ANYRT_DESCRIBE(frames, 0, "Reads a WAV file as mono frames at 16 kHz, one for every 32 ms.");

ANYRT_PLUGIN(wav, frames);
