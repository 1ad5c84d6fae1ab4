// A private copy of a file, which the loader edits and then opens. The original may then change or
// vanish, and old and new versions of one library can run side by side.
#ifndef ANYRT_LOADER_IMAGE_H_
#define ANYRT_LOADER_IMAGE_H_

#include <anyrt/value.h>

typedef struct Image {
  int fd;       // -1 once closed
  char *bytes;  // a writable mapping of the copy; NULL once unmapped
  size_t size;
  char *name;    // what the dynamic linker knows it by
  void *handle;  // from dlopen
  uintptr_t base;
} Image;

// Copies the open file `source`. `label` shows in /proc/PID/maps. Free `*image` either way.
int image_read(int source, const char *label, Image *image);

// Gives the memory of these bytes back to the system. They read as zeros afterwards.
void image_discard(const Image *image, AnyrtSpan bytes);

void image_unmap(Image *image);

// Opens the copy with the dynamic linker, which runs its constructors.
int image_open(Image *image);

// A handle, kept for good, of the loaded library called `name`, or else of the file at `path`,
// which may be NULL. Gives NULL if that fails, and raises nothing.
void *image_open_system_library(const char *name, const char *path);

// The file that a handle is of.
const char *image_path_of(void *handle);

// The address of a symbol in an open library or its dependencies, or NULL.
void *image_symbol(void *handle, const char *name);

// Debuggers read symbols through the descriptor; nothing else needs it once the copy is open.
void image_close_descriptor(Image *image);

void image_free(Image *image, bool unload);

// Keeps a fork from catching the dynamic linker at work.
void image_init(void);

#endif
