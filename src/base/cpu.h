// What the CPU offers, and its floating-point mode.
#ifndef KN_BASE_CPU_H
#define KN_BASE_CPU_H

#include "base/common.h"

// KN_FOR_EACH_ISA(X, argument) calls X(isa, argument) for each instruction set in this build,
// slowest first.
#define KN_FOR_EACH_ISA(X, argument) X(portable, argument) KN_FOR_EACH_VECTOR_ISA(X, argument)
#if defined(__x86_64__)
#define KN_FOR_EACH_VECTOR_ISA(X, argument) X(avx2, argument) X(avx512, argument)
#elif defined(__aarch64__)
#define KN_FOR_EACH_VECTOR_ISA(X, argument) X(neon, argument)
#else
#define KN_FOR_EACH_VECTOR_ISA(X, argument)
#endif

// What KILNN_MAX_ISA names: an instruction set, and the extensions that only products use.
typedef struct kn_level {
    const char *name;
    int isa; // a position in KN_FOR_EACH_ISA
    bool has_byte_dots, has_bf16_dots;
} kn_level;

// Slowest first, and then one without a name.
extern const kn_level kn_levels[];

typedef struct kn_cpu {
    char name[64];
    unsigned levels; // bit i is set if the CPU and the system support kn_levels[i]
    int64_t l1_bytes, l2_bytes;
    bool adds_in_separate_units; // from those that multiply, as AMD's cores do
} kn_cpu;

void kn_detect_cpu(kn_cpu *cpu);

// Sets round-to-nearest with no traps, whatever the host chose, and returns the mode to restore.
uint64_t kn_enter_float_mode(bool flush_denormals);
void kn_leave_float_mode(uint64_t saved);

#endif
