#include "core/text.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/error.h"

// Makes room for `extra` bytes and a NUL.
static bool reserve(Text *text, size_t extra) {
  if (!text->failed && extra >= text->capacity - text->size) {
    size_t capacity = (text->size + extra) * 2 + 128;
    char *data = realloc(text->data, capacity);
    text->failed = !data;
    if (data) *text = (Text){data, text->size, capacity, false};
  }
  return !text->failed;
}

void text_append(Text *text, const char *data, size_t size) {
  if (!reserve(text, size)) return;
  if (size) memcpy(text->data + text->size, data, size);
  text->data[text->size += size] = '\0';
}

void text_vprintf(Text *text, const char *format, va_list arguments) {
  for (size_t size = 0; reserve(text, size);) {
    va_list copy;
    va_copy(copy, arguments);
    size_t room = text->capacity - text->size;
    int written = vsnprintf(text->data + text->size, room, format, copy);
    va_end(copy);
    text->failed = written < 0;
    size = (size_t)written;
    if (size < room) {
      text->size += size;
      return;
    }
  }
}

void text_printf(Text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  text_vprintf(text, format, arguments);
  va_end(arguments);
}

char *text_finish(Text *text) {
  text_append(text, "", 0);
  if (!text->failed) return text->data;
  free(text->data);
  error_out_of_memory();
  return NULL;
}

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
