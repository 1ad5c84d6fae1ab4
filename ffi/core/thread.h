// What the runtime keeps for each thread, and the lock around what threads share.
#ifndef ANYRT_CORE_THREAD_H_
#define ANYRT_CORE_THREAD_H_

#include <anyrt/error.h>
#include <time.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))

// Exports what the Python extension needs in order to inline the plain path of a call.
#define SHARED_AS(name) __asm__("anyrt_private_" name) __attribute__((visibility("default")))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

typedef struct Thread {
  uintptr_t stack_limit;  // calls are refused below this address; UINTPTR_MAX until attached
  uint64_t raised;        // errors so far: tells a fresh error from one left in the slot
  AnyrtError *error;
  struct Pool *pool;
} Thread;

extern _Thread_local Thread this_thread SHARED_AS("thread")
    __attribute__((tls_model("initial-exec")));

// Arranges for the thread's error and pool to be freed when it exits. Safe to repeat.
void thread_attach(void);

// Unlike the frame's address, this does not make the caller keep a frame pointer.
static inline uintptr_t stack_position(void) { return (uintptr_t)__builtin_dwarf_cfa(); }

static inline bool thread_stack_may_be_low(void) {
  return stack_position() < this_thread.stack_limit;
}

// Raises RecursionError if the C stack is nearly used up.
int thread_check_stack(void);

// In nanoseconds.
static inline int64_t clock_now(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

// Guards the shared tables. Hold it briefly, and never while running a destructor or a function.
void runtime_lock(void);
void runtime_unlock(void);

// Keeps the lock usable in a forked child.
void thread_init(void);

#endif
