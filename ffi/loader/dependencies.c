#include "loader/dependencies.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/error.h"
#include "core/value.h"
#include "loader/file.h"
#include "loader/search.h"

static void expand_origin(const AnyrtModule *module, const char *text, Text *out) {
  size_t folder_size = (size_t)(module_label(module) - module->path);
  while (*text) {
    size_t size = starts_with(text, "$ORIGIN") ? 7 : starts_with(text, "${ORIGIN}") ? 9 : 0;
    if (size) {
      text_append(out, module->path, folder_size);
    } else {
      text_append(out, text, 1);
    }
    text += size ? size : 1;
  }
}

// The folders that the dynamic linker would try before the system's, in its order.
static char *search_path(const AnyrtModule *module) {
  const Elf *elf = &module->elf;
  const Elf64_Dyn *runpath = elf_entry(elf, DT_RUNPATH), *rpath = elf_entry(elf, DT_RPATH);
  const char *variable = secure_getenv("LD_LIBRARY_PATH");
  Text folders = {0};
  if (rpath && !runpath) expand_origin(module, elf->strings + rpath->d_un.d_val, &folders);
  text_printf(&folders, ":%s:", variable ? variable : "");
  if (runpath) expand_origin(module, elf->strings + runpath->d_un.d_val, &folders);
  return text_finish(&folders);
}

// Looks at a dependency in place, since it may be very large. Raises if it is damaged.
static int uses_runtime(const char *path, bool *out) {
  *out = false;
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  struct stat file = {0};
  bool readable = fd >= 0 && fstat(fd, &file) == 0;
  char *bytes =
      readable ? mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
  // If memory or descriptors came back, the dynamic linker would load it with a second runtime.
  bool starved = bytes == MAP_FAILED && (errno == ENOMEM || errno == EMFILE || errno == ENFILE);
  if (starved) raise_errno("cannot read a dependency: ");
  if (fd >= 0) close(fd);
  if (bytes == MAP_FAILED) return starved ? -1 : 0;  // the dynamic linker will say why
  Elf elf;
  int status = elf_parse(bytes, (size_t)file.st_size, &elf);
  *out = status == 0 && prebind_is_needed(&elf);
  elf_free(&elf);
  munmap(bytes, (size_t)file.st_size);
  return status ? error_reword(NULL, "its dependency '%s' is unusable: ", path) : 0;
}

typedef struct Preparation {
  AnyrtModule *module;
  int (*load)(const char *path, AnyrtModule **out);
  char *folders;
  Text strings;  // to add to the table of names
} Preparation;

// Points an entry at the text that is about to be added.
static void redirect(Preparation *preparation, Elf64_Dyn *entry) {
  entry->d_un.d_val = preparation->module->elf.strings_size + preparation->strings.size;
}

static int load_private(Preparation *preparation, Elf64_Dyn *entry, const char *path) {
  // The slot comes first: a failed load takes back only the dependencies that it holds.
  AnyrtArray *held = preparation->module->held;
  AnyrtModule *dependency;
  ANYRT_TRY(array_append(held, anyrt_any_none()) || preparation->load(path, &dependency));
  held->values[held->size - 1] = anyrt_any_object(dependency);
  redirect(preparation, entry);
  text_append(&preparation->strings, dependency->image.name, strlen(dependency->image.name) + 1);
  return 0;
}

static int prepare_needed(Preparation *preparation, Elf64_Dyn *entry, const char *name) {
  // Its runtime would end the process on the spot.
  if (starts_with(name, "libasan.so") && !dlsym(RTLD_DEFAULT, "__asan_init")) {
    return anyrt_raise("ValueError",
                       "it was built with AddressSanitizer; start the host with LD_PRELOAD=%s",
                       name);
  }
  char *found = NULL;
  if (!strchr(name, '/')) ANYRT_TRY(search_folders(preparation->folders, name, &found));
  const char *path = found ? found : name;
  bool private = false;
  int status = strchr(path, '/') ? uses_runtime(path, &private) : 0;
  if (private) {
    status = load_private(preparation, entry, path);
  } else if (status == 0) {
    // First, or a libstdc++ that came with the plugin would bind to the plugin's templates.
    image_open_system_library(path);
  }
  free(found);
  return status;
}

int dependencies_prepare(AnyrtModule *module, int (*load)(const char *path, AnyrtModule **out)) {
  Elf *elf = &module->elf;
  Preparation preparation = {module, load, search_path(module), {0}};
  int status = preparation.folders ? 0 : -1;
  for (size_t i = 0; i < elf->dynamic_count && status == 0; i++) {
    Elf64_Dyn *entry = &elf->dynamic[i];
    if (entry->d_tag != DT_NEEDED && entry->d_tag != DT_RUNPATH && entry->d_tag != DT_RPATH) {
      continue;
    }
    const char *text = elf->strings + entry->d_un.d_val;
    if (entry->d_tag == DT_NEEDED) {
      if (!prebind_replaces(text)) status = prepare_needed(&preparation, entry, text);
    } else if (strchr(text, '$')) {
      redirect(&preparation, entry);
      expand_origin(module, text, &preparation.strings);
      text_append(&preparation.strings, "", 1);
    }
  }
  if (status == 0) status = prebind_dynamic(elf, &module->image, &preparation.strings);
  free(preparation.strings.data);
  free(preparation.folders);
  return status;
}
