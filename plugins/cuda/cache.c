// A file holds its whole key, a checksum and the binary. So neither two keys with one hash nor a
// damaged file can put the wrong code on a GPU.
#include "cache.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "text.h"

// FNV-1a.
static uint64_t hash(AnyrtSpan bytes) {
  uint64_t value = 0xcbf29ce484222325;
  for (size_t i = 0; i < bytes.size; i++) value = (value ^ (uint8_t)bytes.data[i]) * 0x100000001b3;
  return value;
}

static bool path_for(const char *key, char path[PATH_MAX]) {
  static const char *const places[][2] = {
      {"ANYRT_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/anyrt"}, {"HOME", "/.cache/anyrt"}};
  for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
    const char *base = setting(places[i][0]);
    if (!base) continue;
    return snprintf(path, PATH_MAX, "%s%s/cuda/%016" PRIx64, base, places[i][1],
                    hash(span_of(key))) < PATH_MAX;
  }
  return false;
}

// Moves the binary to the start of `content`, if the file is whole and is for this key.
static bool unpack(char *content, size_t size, const char *key) {
  uint64_t checksum;
  size_t key_size = strlen(key) + 1, header = key_size + sizeof checksum;
  if (size <= header || memcmp(content, key, key_size) != 0) return false;
  memcpy(&checksum, content + key_size, sizeof checksum);
  memmove(content, content + header, size - header);
  return checksum == hash((AnyrtSpan){content, size - header});
}

char *cache_find(const char *key) {
  char path[PATH_MAX];
  FILE *file = path_for(key, path) ? fopen(path, "rbe") : NULL;
  if (!file) return NULL;
  struct stat facts;
  size_t size = fstat(fileno(file), &facts) == 0 ? (size_t)facts.st_size : 0;
  char *content = malloc(size);
  bool found = content && fread(content, 1, size, file) == size && unpack(content, size, key);
  fclose(file);
  if (found) return content;
  free(content);
  return NULL;
}

static void make_folders(char *path) {
  for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    mkdir(path, 0700);
    *slash = '/';
  }
}

void cache_store(const char *key, AnyrtSpan binary) {
  char path[PATH_MAX], scratch[PATH_MAX + 8];
  if (!path_for(key, path)) return;
  make_folders(path);
  snprintf(scratch, sizeof scratch, "%s.XXXXXX", path);
  int descriptor = mkstemp(scratch);
  if (descriptor < 0) return;
  uint64_t checksum = hash(binary);
  AnyrtSpan parts[] = {{key, strlen(key) + 1}, {(char *)&checksum, sizeof checksum}, binary};
  bool whole = true;
  for (size_t i = 0; i < 3 && whole; i++) {
    whole = write(descriptor, parts[i].data, parts[i].size) == (ssize_t)parts[i].size;
  }
  if (close(descriptor) != 0 || !whole || rename(scratch, path) != 0) unlink(scratch);
}
