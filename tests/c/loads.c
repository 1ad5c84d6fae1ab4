// One thread for each file loads it and drops it, again and again.
#include <anyrt/anyrt.h>
#include <pthread.h>
#include <stdio.h>

static int loads;

static void *work(void *path) {
  AnyrtModule *module;
  for (int i = 0; i < 20000 && anyrt_module_load(path, &module) == 0; i++) {
    anyrt_release(module);
    __atomic_fetch_add(&loads, 1, __ATOMIC_RELAXED);
  }
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t threads[argc];
  for (int i = 1; i < argc; i++) pthread_create(&threads[i], NULL, work, argv[i]);
  for (int i = 1; i < argc; i++) pthread_join(threads[i], NULL);
  printf("%d loads\n", loads);
  return 0;
}
