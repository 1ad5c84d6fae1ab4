// Reading and writing whole runs of bytes. A failure raises OSError.
#ifndef ANYRT_LOADER_FILE_H_
#define ANYRT_LOADER_FILE_H_

#include <anyrt/value.h>

// Raises OSError with errno's text, after `what`.
int raise_errno(const char *what);

int file_read(int fd, size_t offset, char *bytes, size_t size);
int file_write(int fd, uint64_t offset, const void *data, size_t size);

// Copies the first `size` bytes.
int file_copy(int from, int to, size_t size);

// Makes an anonymous file that holds `content`.
int file_from_bytes(AnyrtSpan content, int *out);

#endif
