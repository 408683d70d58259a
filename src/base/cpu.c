#include "base/cpu.h"

#include <stdio.h>
#include <string.h>

#if defined(__x86_64__)

#include <cpuid.h>
#include <xmmintrin.h>

const kn_level kn_levels[] = {{"portable", 0, false, false},
                              {"avx2", 1, false, false},
                              {"avx2_vnni", 1, true, false},
                              {"avx512", 2, false, false},
                              {"avx512_vnni", 2, true, false},
                              {"avx512_bf16", 2, true, true},
                              {0}};

static void read_name(kn_cpu *cpu) {
    unsigned words[13] = {0};
    for (size_t i = 0; i < 3; i++)
        if (!__get_cpuid(0x80000002U + i, &words[4 * i], &words[4 * i + 1], &words[4 * i + 2],
                         &words[4 * i + 3]))
            return;
    const char *name = (const char *)words;
    name += strspn(name, " ");
    size_t length = strlen(name);
    while (length > 0 && name[length - 1] == ' ')
        length--;
    (void)snprintf(cpu->name, sizeof cpu->name, "%.*s", (int)length, name);
}

// Intel describes its caches in leaf 4, and AMD in leaf 0x8000001d, in the same format.
static void read_caches(kn_cpu *cpu, unsigned leaf) {
    enum {
        NO_MORE = 0,
        INSTRUCTIONS = 2
    };
    unsigned a, b, c, d;
    for (unsigned i = 0; i < 8 && __get_cpuid_count(leaf, i, &a, &b, &c, &d); i++) {
        unsigned kind = a & 31, level = a >> 5 & 7;
        if (kind == NO_MORE)
            return;
        int64_t ways = (b >> 22) + 1, partitions = (b >> 12 & 1023) + 1, line = (b & 4095) + 1;
        int64_t bytes = ways * partitions * line * ((int64_t)c + 1);
        if (kind != INSTRUCTIONS && level == 1)
            cpu->l1_bytes = kn_clamp(bytes, 16 << 10, 128 << 10);
        if (kind != INSTRUCTIONS && level == 2)
            cpu->l2_bytes = kn_clamp(bytes, 256 << 10, 2 << 20);
    }
}

static bool has_all(unsigned bits, unsigned wanted) {
    return (bits & wanted) == wanted;
}

// The registers that the system saves for each thread.
static unsigned saved_state(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
#ifdef __APPLE__ // It starts to save AVX-512's at a thread's first use of them.
    low |= 0xe0;
#endif
    return low;
}

// Not by __builtin_cpu_supports, whose runtime library clang-cl does not link.
static unsigned vector_levels(void) {
    enum {
        YMM_STATE = 0x06,
        ZMM_STATE = 0xe6,
        AVX_VNNI = 1 << 4,
        AVX512_BF16 = 1 << 5
    };
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return 0;
    const unsigned state = saved_state();
    if (!has_all(state, YMM_STATE) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2))
        return 0;
    const bool avx512 = has_all(state, ZMM_STATE) &&
                        has_all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
    const bool vnni = avx512 && (c & bit_AVX512VNNI);
    const unsigned more = a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) ? a : 0;
    const bool avx2_vnni = more & AVX_VNNI, bf16 = vnni && (more & AVX512_BF16);
    return 2U + 4U * avx2_vnni + 8U * avx512 + 16U * vnni + 32U * bf16;
}

static void detect_features(kn_cpu *cpu) {
    read_name(cpu);
    read_caches(cpu, 4);
    read_caches(cpu, 0x8000001dU);
    cpu->levels |= vector_levels();
    unsigned a, b, c, d;
    cpu->adds_in_separate_units = __get_cpuid(0, &a, &b, &c, &d) && b == signature_AMD_ebx;
}

uint64_t kn_enter_float_mode(bool flush_denormals) {
    enum {
        FLAGS = 0x3f,
        NO_TRAPS = 0x1f80,
        FLUSH = 0x8040
    };
    unsigned saved = _mm_getcsr();
    unsigned wanted = (saved & FLAGS) | NO_TRAPS | (flush_denormals ? FLUSH : 0);
    if (wanted != saved)
        _mm_setcsr(wanted);
    return saved;
}

void kn_leave_float_mode(uint64_t saved) {
    if (_mm_getcsr() != saved)
        _mm_setcsr((unsigned)saved);
}

#elif defined(__aarch64__)

#ifdef __linux__
#include <sys/auxv.h>
#endif

const kn_level kn_levels[] = {
    {"portable", 0, false, false}, {"neon", 1, false, false}, {"neon_dot", 1, true, false}, {0}};

static void detect_features(kn_cpu *cpu) {
    (void)snprintf(cpu->name, sizeof cpu->name, "AArch64");
    cpu->levels |= 2;
#if defined(__linux__)
    cpu->levels |= getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? 4 : 0;
#elif defined(__ARM_FEATURE_DOTPROD)
    cpu->levels |= 4;
#endif
}

void kn_leave_float_mode(uint64_t saved) {
    __asm__ volatile("msr fpcr, %0" : : "r"(saved) : "memory");
}

uint64_t kn_enter_float_mode(bool flush_denormals) {
    enum {
        FLUSH = 1 << 24
    };
    uint64_t saved;
    __asm__ volatile("mrs %0, fpcr" : "=r"(saved));
    kn_leave_float_mode(flush_denormals ? FLUSH : 0);
    return saved;
}

#else

#include <fenv.h>

const kn_level kn_levels[] = {{"portable", 0, false, false}, {0}};

static void detect_features(kn_cpu *cpu) {
    (void)cpu;
}

uint64_t kn_enter_float_mode(bool flush_denormals) {
    (void)flush_denormals;
    int saved = fegetround();
    fesetround(FE_TONEAREST);
    return (uint64_t)saved;
}

void kn_leave_float_mode(uint64_t saved) {
    fesetround((int)saved);
}

#endif

void kn_detect_cpu(kn_cpu *cpu) {
    *cpu = (kn_cpu){.name = "unknown", .levels = 1, .l1_bytes = 32 << 10, .l2_bytes = 512 << 10};
    detect_features(cpu);
}
