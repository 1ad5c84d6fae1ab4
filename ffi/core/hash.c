#include "core/hash.h"

#include <string.h>

// Each step is one-to-one in both inputs, so changing one word always changes the hash.
static uint64_t mix(uint64_t state, uint64_t word) {
  state = (state ^ word) * 0x9E3779B97F4A7C15;
  return state ^ (state >> 29);
}

static uint64_t word_at(const char *bytes) {
  uint64_t word;
  memcpy(&word, bytes, sizeof word);
  return word;
}

uint64_t hash_bytes(const void *data, size_t size) {
  const char *bytes = data;
  uint64_t hash = size;
  if (size >= 32) {
    uint64_t a = 1, b = 2, c = 3, d = 4;  // independent, so that the multiplications overlap
    for (; size >= 32; bytes += 32, size -= 32) {
      a = mix(a, word_at(bytes));
      b = mix(b, word_at(bytes + 8));
      c = mix(c, word_at(bytes + 16));
      d = mix(d, word_at(bytes + 24));
    }
    hash = mix(mix(mix(mix(hash, a), b), c), d);
  }
  for (; size >= 8; bytes += 8, size -= 8) hash = mix(hash, word_at(bytes));
  uint64_t tail = 0;
  while (size) tail = tail << 8 | (uint8_t)bytes[--size];
  return mix(hash, tail);
}
