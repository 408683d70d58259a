// Each family of kernels is a struct of functions and block sizes, of which every instruction set
// has its own copy.
#ifndef KN_KERNELS_TABLE_H
#define KN_KERNELS_TABLE_H

#include "base/runtime.h"

#define KN_TABLE_DECLARATION(isa, family) extern const family##_table family##_##isa;
#define KN_TABLE_ADDRESS(isa, family) &family##_##isa,

// Given the type FAMILY_table, defines FAMILY(), which returns the table for this process.
#define KN_DECLARE_KERNELS(family)                                                              \
    KN_FOR_EACH_ISA(KN_TABLE_DECLARATION, family)                                               \
    static inline const family##_table *family(void) {                                          \
        static const family##_table *const all[] = {KN_FOR_EACH_ISA(KN_TABLE_ADDRESS, family)}; \
        return all[kn_process.level.isa];                                                       \
    }

// The same for a family in a file *_int8.c, which is compiled with dot-product instructions too.
#define KN_DOT_TABLE_DECLARATION(isa, family) KN_TABLE_DECLARATION(isa##_dots, family)
#define KN_DOT_TABLE_ADDRESS(isa, family) &family##_##isa##_dots,
#define KN_DECLARE_DOT_KERNELS(family)                                                            \
    KN_FOR_EACH_ISA(KN_TABLE_DECLARATION, family)                                                 \
    KN_FOR_EACH_VECTOR_ISA(KN_DOT_TABLE_DECLARATION, family)                                      \
    static inline const family##_table *family(void) {                                            \
        static const family##_table *const plain[] = {KN_FOR_EACH_ISA(KN_TABLE_ADDRESS, family)}; \
        static const family##_table *const dots[] = {                                             \
            NULL, KN_FOR_EACH_VECTOR_ISA(KN_DOT_TABLE_ADDRESS, family)};                          \
        return (kn_process.level.has_byte_dots ? dots : plain)[kn_process.level.isa];             \
    }

// And for one in a file *_bf16.c. FAMILY() is null on a CPU without bf16 dot products.
#ifdef __x86_64__
#define KN_DECLARE_BF16_KERNELS(family)                                       \
    KN_TABLE_DECLARATION(avx512_dots, family)                                 \
    static inline const family##_table *family(void) {                        \
        return kn_process.level.has_bf16_dots ? &family##_avx512_dots : NULL; \
    }
#else
#define KN_DECLARE_BF16_KERNELS(family)                \
    static inline const family##_table *family(void) { \
        return NULL;                                   \
    }
#endif

// In a kernel file: KN_KERNELS(family) = {...};
#define KN_KERNELS(family) KN_KERNELS_FOR(family, KN_ISA)
#define KN_KERNELS_FOR(family, isa) KN_KERNELS_NAMED(family, isa)
#define KN_KERNELS_NAMED(family, isa) const family##_table family##_##isa

#endif
