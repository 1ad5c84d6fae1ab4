// What is particular to a processor.
#ifndef ANYRT_LOADER_MACHINE_H_
#define ANYRT_LOADER_MACHINE_H_

#include <elf.h>

#if defined(__linux__) && defined(__x86_64__) && defined(__LP64__)
#define THIS_MACHINE EM_X86_64
#elif defined(__linux__) && defined(__aarch64__) && defined(__LP64__) && !defined(__AARCH64EB__)
#define THIS_MACHINE EM_AARCH64
#else
#error "anyrt runs on Linux, on x86-64 and AArch64"
#endif

static inline const char *machine_name(unsigned machine) {
  switch (machine) {
    case EM_X86_64: return "x86-64";
    case EM_AARCH64: return "AArch64";
    case EM_386: return "32-bit x86";
    case EM_ARM: return "32-bit Arm";
    case EM_RISCV: return "RISC-V";
    case EM_PPC64: return "PowerPC";
    default: return "another processor";
  }
}

#endif
