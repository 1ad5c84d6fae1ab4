// The part of XLA's FFI that the handler uses, declared here so that building needs no jaxlib.
// tests/adapters/test_to_jax.py compares it with jaxlib's own header.
#ifndef PYRUNTIME_ADAPTERS_XLA_ABI_H_
#define PYRUNTIME_ADAPTERS_XLA_ABI_H_

#include <stddef.h>
#include <stdint.h>

enum { XLA_MAJOR = 0, XLA_FIRST_MINOR = 1, XLA_MINOR = 3 };
enum { XLA_METADATA_EXTENSION = 1 };
enum { XLA_EXECUTE = 3 };
enum { XLA_BUFFER = 1 };
enum { XLA_SCALAR = 3, XLA_STRING = 4 };
enum { XLA_UNKNOWN_ERROR = 2 };

enum {
  XLA_PRED = 1,
  XLA_S8 = 2,
  XLA_S16 = 3,
  XLA_S32 = 4,
  XLA_S64 = 5,
  XLA_U8 = 6,
  XLA_U16 = 7,
  XLA_U32 = 8,
  XLA_U64 = 9,
  XLA_F16 = 10,
  XLA_F32 = 11,
  XLA_F64 = 12,
  XLA_C64 = 15,
  XLA_BF16 = 16,
  XLA_C128 = 18,
  XLA_F8E5M2 = 19,
  XLA_F8E4M3FN = 20,
};

// The structs grow at their ends, and most start with the size that their writer knew.
#define XLA_SIZE_THROUGH(Type, field) \
  (offsetof(Type, field) + sizeof(__typeof__(((Type *)0)->field)))
#define XLA_HAS(pointer, Type, field) ((pointer)->size >= XLA_SIZE_THROUGH(Type, field))

typedef struct XlaExtension {
  size_t size;
  int kind;
  struct XlaExtension *next;
} XlaExtension;

typedef struct XlaVersion {
  size_t size;
  XlaExtension *extensions;
  int major, minor;
} XlaVersion;

typedef struct XlaMetadata {
  size_t size;
  XlaVersion version;
  uint32_t traits;
} XlaMetadata;

// A frame with this extension is a question about the handler, and not a call.
typedef struct XlaMetadataExtension {
  size_t size;
  int kind;
  XlaExtension *next;
  XlaMetadata *metadata;
} XlaMetadataExtension;

typedef struct XlaErrorRequest {
  size_t size;
  XlaExtension *extensions;
  const char *message;
  int code;
} XlaErrorRequest;

typedef struct XlaApi {
  size_t size;
  XlaExtension *extensions;
  XlaVersion version;
  const void *internal;
  void *(*new_error)(XlaErrorRequest *request);
} XlaApi;

// Its elements are dense, in row-major order.
typedef struct XlaBuffer {
  size_t size;
  XlaExtension *extensions;
  int dtype;
  void *data;
  int64_t ndim;
  int64_t *shape;
} XlaBuffer;

typedef struct XlaText {
  const char *data;
  size_t length;
} XlaText;

typedef struct XlaScalar {
  int dtype;
  void *value;
} XlaScalar;

// The arguments, or the results.
typedef struct XlaValues {
  size_t size;
  XlaExtension *extensions;
  int64_t count;
  int *kinds;
  void **values;
} XlaValues;

// They are sorted by name.
typedef struct XlaAttributes {
  size_t size;
  XlaExtension *extensions;
  int64_t count;
  int *kinds;
  XlaText **names;
  void **values;
} XlaAttributes;

typedef struct XlaFrame {
  size_t size;
  XlaExtension *extensions;
  const XlaApi *api;  // NULL in a question from XLA_FIRST_MINOR (JAX 0.6)
  void *context;
  int stage;
  XlaValues arguments, results;
  XlaAttributes attributes;
} XlaFrame;

#endif
