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
#include "loader/manifest.h"
#include "loader/search.h"

// Appends `text`, with the folder of the file at `path` for $ORIGIN.
static void expand_for(const char *path, AnyrtSpan text, Text *out) {
  const char *slash = strrchr(path, '/');
  for (const char *at = text.data; at < text.data + text.size;) {
    size_t size = starts_with(at, "$ORIGIN") ? 7 : starts_with(at, "${ORIGIN}") ? 9 : 0;
    if (size) {
      text_append(out, slash ? path : ".", slash ? (size_t)(slash - path) : 1);
    } else {
      text_append(out, at, 1);
    }
    at += size ? size : 1;
  }
}

// Appends a list of folders. If the file was reached through a link, its dependencies may lie
// beside either.
static void expand_origin(const AnyrtModule *module, AnyrtSpan folders, Text *out) {
  expand_for(module->path, folders, out);
  if (strcmp(module->path, module->origin) == 0) return;
  text_append(out, ":", 1);
  expand_for(module->origin, folders, out);
}

// The folders that the dynamic linker would try before the system's, in its order.
static char *search_path(const AnyrtModule *module) {
  const Elf *elf = &module->elf;
  const Elf64_Dyn *runpath = elf_entry(elf, DT_RUNPATH), *rpath = elf_entry(elf, DT_RPATH);
  const char *variable = secure_getenv("LD_LIBRARY_PATH");
  Text folders = {0};
  if (rpath && !runpath) expand_origin(module, span_of(elf->strings + rpath->d_un.d_val), &folders);
  text_printf(&folders, ":%s:", variable ? variable : "");
  if (runpath) expand_origin(module, span_of(elf->strings + runpath->d_un.d_val), &folders);
  return text_finish(&folders);
}

typedef struct Preparation {
  AnyrtModule *module;
  int (*load)(const char *path, AnyrtModule **out);
  char *folders;
  Text strings;  // to add to the table of names
} Preparation;

// The dynamic linker passes over libraries for other processors.
static bool is_candidate(const char *path) {
  Elf64_Ehdr header;
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  bool foreign =
      fd >= 0 && read(fd, &header, sizeof header) == sizeof header && elf_is_foreign(&header);
  if (fd >= 0) close(fd);
  return !foreign && access(path, F_OK) == 0;
}

// How a dependency is opened.
typedef enum Way {
  // Before the plugin, or a libstdc++ that came with it would bind to its templates.
  WAY_FIRST,
  // With the plugin, since it finds its own dependencies through the plugin's DT_RPATH.
  WAY_TOGETHER,
  WAY_PRIVATE,  // as a module, since it uses the runtime
} Way;

static int choose_way(const Preparation *preparation, const Elf *dependency, Way *out) {
  if (prebind_is_needed(dependency) || manifest_is_in(dependency)) *out = WAY_PRIVATE;
  const Elf *elf = &preparation->module->elf;
  bool inherits =
      elf_entry(elf, DT_RPATH) && !elf_entry(elf, DT_RUNPATH) && !elf_entry(dependency, DT_RUNPATH);
  for (size_t i = 0; inherits && *out == WAY_FIRST && i < dependency->dynamic_count; i++) {
    if (dependency->dynamic[i].d_tag != DT_NEEDED) continue;
    const char *name = dependency->strings + dependency->dynamic[i].d_un.d_val;
    char *found;
    ANYRT_TRY(search_folders(preparation->folders, name, is_candidate, &found));
    if (found && !prebind_replaces(name)) *out = WAY_TOGETHER;
    free(found);
  }
  return 0;
}

// Looks at a dependency in place, since it may be very large. Raises if it is damaged.
static int examine(const Preparation *preparation, const char *path, Way *out) {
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
  if (status == 0) status = choose_way(preparation, &elf, out);
  elf_free(&elf);
  munmap(bytes, (size_t)file.st_size);
  return status ? error_reword(NULL, "its dependency '%s' is unusable: ", path) : 0;
}

// Points an entry at the text that is about to be added.
static void redirect(Preparation *preparation, Elf64_Dyn *entry) {
  entry->d_un.d_val = preparation->module->elf.strings_size + preparation->strings.size;
}

// Has a DT_NEEDED entry name another file. The symbol versions needed from it name it too.
static void rename_needed(Preparation *preparation, Elf64_Dyn *entry, const char *path) {
  const Elf *elf = &preparation->module->elf;
  const char *name = elf->strings + entry->d_un.d_val;
  redirect(preparation, entry);
  text_append(&preparation->strings, path, strlen(path) + 1);
  elf_rename_versions(elf, name, (Elf64_Word)entry->d_un.d_val);
}

static int load_private(Preparation *preparation, Elf64_Dyn *entry, const char *path) {
  // The slot comes first: a failed load takes back only the dependencies that it holds.
  AnyrtArray *held = preparation->module->held;
  AnyrtModule *dependency;
  ANYRT_TRY(array_append(held, anyrt_any_none()) || preparation->load(path, &dependency));
  held->values[held->size - 1] = anyrt_any_object(dependency);
  rename_needed(preparation, entry, dependency->image.name);
  return 0;
}

// Sets `*out` to a path for free(); or to NULL, which leaves the name to the dynamic linker.
static int find_needed(const Preparation *preparation, const char *name, char **out) {
  const char *slash = strrchr(name, '/');
  if (!slash) return search_folders(preparation->folders, name, is_candidate, out);
  Text text = {0};
  expand_origin(preparation->module, (AnyrtSpan){name, (size_t)(slash - name)}, &text);
  char *folders = text_finish(&text);
  int status = folders ? search_folders(folders, slash + 1, is_candidate, out) : -1;
  free(folders);
  return status;
}

static int prepare_needed(Preparation *preparation, Elf64_Dyn *entry, const char *name) {
  char *found;
  ANYRT_TRY(find_needed(preparation, name, &found));
  const char *path = found;
  Way way = WAY_FIRST;
  int status = found ? examine(preparation, found, &way) : 0;
  void *library = NULL;
  if (status == 0 && way != WAY_PRIVATE) {
    if (found && strchr(name, '$')) rename_needed(preparation, entry, name = found);
    library = image_open_system_library(name, way == WAY_TOGETHER ? NULL : found ? found : name);
  }
  // Only the dynamic linker knows the system's folders, so a plugin in one shows up this late.
  if (library && !found && image_symbol(library, MANIFEST_SYMBOL)) {
    status = examine(preparation, path = image_path_of(library), &way);
  }
  if (status == 0 && way == WAY_PRIVATE) {
    status = load_private(preparation, entry, path);
  } else if (library) {
    prebind_share(&preparation->module->elf, library);
  }
  free(found);
  return status;
}

// Loaded late, gcc's runtime would end the process on the spot. clang links none to a library.
static int check_sanitizer(const Elf *elf) {
  for (size_t i = 1; i < elf->symbol_count; i++) {
    const char *name = elf_name(elf, &elf->symbols[i]);
    if (strcmp(name, "__asan_init") == 0 && !dlsym(RTLD_DEFAULT, name)) {
      return anyrt_raise("ValueError",
                         "it was built with AddressSanitizer; start the host with "
                         "LD_PRELOAD=$(cc -print-file-name=libasan.so)");
    }
  }
  return 0;
}

int dependencies_prepare(AnyrtModule *module, int (*load)(const char *path, AnyrtModule **out)) {
  Elf *elf = &module->elf;
  ANYRT_TRY(check_sanitizer(elf));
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
      expand_origin(module, span_of(text), &preparation.strings);
      text_append(&preparation.strings, "", 1);
    }
  }
  if (status == 0) status = prebind_dynamic(elf, &module->image, &preparation.strings);
  free(preparation.strings.data);
  free(preparation.folders);
  return status;
}
