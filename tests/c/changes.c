// changes PATH FIRST SECOND: threads call, register, override, list and reload at once. The file at
// PATH is by turns the plugin FIRST and SECOND, whose `one.value` gives 1 and 2. Python's threads
// take turns at the GIL, which hides most races from the sanitizer; these do not.
#include <anyrt/anyrt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { RELOADS = 200 };

static bool stop;

static void must(int status) {
  if (status == 0) return;
  fprintf(stderr, "%s: %s\n", anyrt_error_kind(), anyrt_error_message());
  exit(1);
}

static void call(void) {
  AnyrtFunction *function;
  AnyrtAny result;
  must(anyrt_registry_get("one.value", &function) ||
       anyrt_function_call(function, NULL, 0, &result));
  if (result.as.i != 1 && result.as.i != 2) abort();
  anyrt_release(function);
}

static void set(const char *name, bool override) {
  AnyrtFunction *function;
  must(anyrt_registry_get("one.value", &function) || anyrt_registry_set(name, function, override));
  anyrt_release(function);
}

static void pass(void) {
  set("passing", false);
  must(anyrt_registry_remove("passing"));
}

static void override(void) { set("overridden", true); }

static void list(void) {
  AnyrtArray *names;
  AnyrtAny owner;
  must(anyrt_registry_list("", &names) || anyrt_registry_owner("one.value", &owner));
  anyrt_any_release(&owner);
  anyrt_release(names);
}

static void *repeat(void *action) {
  do {
    ((void (*)(void))action)();
    usleep(50);
  } while (!__atomic_load_n(&stop, __ATOMIC_RELAXED));
  return NULL;
}

static void load(const char *path, const char *version) {
  AnyrtModule *module;
  unlink(path);
  if (link(version, path) != 0) abort();
  must(anyrt_module_load(path, &module));
  anyrt_release(module);
}

int main(int count, char **arguments) {
  void (*actions[])(void) = {call, call, pass, override, override, list};
  enum { THREADS = sizeof actions / sizeof *actions };
  pthread_t threads[THREADS];
  load(arguments[1], arguments[3]);
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, repeat, (void *)actions[i]);
  for (int i = 0; i < RELOADS; i++) load(arguments[1], arguments[2 + i % 2]);
  __atomic_store_n(&stop, true, __ATOMIC_RELAXED);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  puts("done");
}
