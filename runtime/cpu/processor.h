/* What differs between x86-64 and AArch64. */
#ifndef POLC_RUNTIME_CPU_PROCESSOR_H
#define POLC_RUNTIME_CPU_PROCESSOR_H

#include "runtime/status.h"

/* Fails unless this CPU has each of the comma-separated extensions. */
bool processor_check_features(const char *features, polc_status *status);

#if defined(__x86_64__)

typedef uint32_t FloatMode;
enum { KERNEL_FLOAT_MODE = 0x9fc0 }; /* No traps, round to nearest, no denormals in or out. */

static inline FloatMode float_mode(void) {
    return __builtin_ia32_stmxcsr();
}

static inline void set_float_mode(FloatMode mode) {
    __builtin_ia32_ldmxcsr(mode);
}

static inline void processor_relax(void) {
    __builtin_ia32_pause();
}

#elif defined(__aarch64__)

typedef uint64_t FloatMode;
enum { KERNEL_FLOAT_MODE = 1 << 24 };

static inline FloatMode float_mode(void) {
    FloatMode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void set_float_mode(FloatMode mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}

static inline void processor_relax(void) {
    __asm__ volatile("yield");
}

#else
#error "polc runs on x86-64 and AArch64"
#endif

#endif
