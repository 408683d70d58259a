// dnnl_debug.h: the names of enums' values, from their spelling in oneDNN's headers.
#include "common.h"
#include "enumerators.h"

typedef struct named {
    int value;
    const char *name;
} named;

// A name loses its enum's prefix, except for the marker of its end; "..._undef" becomes "undef".
static const char *shortened(const char *name, const char *prefix) {
    const char *last_word = strrchr(name, '_');
    if (last_word && strcmp(last_word, "_undef") == 0)
        return "undef";
    const size_t length = strlen(prefix);
    return strncmp(name, prefix, length) == 0 && strcmp(name + length, "last") != 0 ? name + length
                                                                                    : name;
}

static const char *name_of(int value, const named *names, int count, const char *prefix,
                           const char *unknown) {
    if (value >= 0 && value < count && names[value].value == value)
        return shortened(names[value].name, prefix);
    for (int i = 0; i < count; i++)
        if (names[i].value == value)
            return shortened(names[i].name, prefix);
    return unknown;
}

#define ENTRY(name) {dnnl_##name, #name},
#define NAME_OF(value, function, type, prefix)                  \
    static const named names[] = {FOR_EACH_dnnl_##type(ENTRY)}; \
    return name_of((int)(value), names, COUNT_OF(names), prefix, "unknown " #function)
#define DEFINE_NAMES(function, type, prefix)           \
    const char *dnnl_##function##2str(dnnl_##type v) { \
        NAME_OF(v, function, type, prefix);            \
    }

DEFINE_NAMES(status, status_t, "")
DEFINE_NAMES(dt, data_type_t, "")
DEFINE_NAMES(fpmath_mode, fpmath_mode_t, "fpmath_mode_")
DEFINE_NAMES(accumulation_mode, accumulation_mode_t, "accumulation_mode_")
DEFINE_NAMES(sparse_encoding, sparse_encoding_t, "")
DEFINE_NAMES(fmt_tag, format_tag_t, "format_tag_")
DEFINE_NAMES(fmt_kind, format_kind_t, "format_kind_")
DEFINE_NAMES(prop_kind, prop_kind_t, "")
DEFINE_NAMES(alg_kind, alg_kind_t, "")
DEFINE_NAMES(rnn_flags, rnn_flags_t, "")
DEFINE_NAMES(rnn_direction, rnn_direction_t, "")
DEFINE_NAMES(scratchpad_mode, scratchpad_mode_t, "scratchpad_mode_")
DEFINE_NAMES(rounding_mode, rounding_mode_t, "rounding_mode_")
DEFINE_NAMES(quantization_mode, quantization_mode_t, "quantization_mode_")
DEFINE_NAMES(cpu_isa, cpu_isa_t, "")
DEFINE_NAMES(cpu_isa_hints, cpu_isa_hints_t, "")

const char *dnnl_engine_kind2str(dnnl_engine_kind_t v) {
    if (v == dnnl_any_engine)
        return "any";
    NAME_OF(v, engine_kind, engine_kind_t, "");
}

const char *dnnl_prim_kind2str(dnnl_primitive_kind_t v) {
    if (v == dnnl_undefined_primitive)
        return "undef";
    NAME_OF(v, prim_kind, primitive_kind_t, "");
}

const char *dnnl_runtime2str(unsigned v) {
    static const named names[] = {{DNNL_RUNTIME_NONE, "none"},
                                  {DNNL_RUNTIME_SEQ, "sequential"},
                                  {DNNL_RUNTIME_OMP, "OpenMP"},
                                  {DNNL_RUNTIME_TBB, "TBB"},
                                  {DNNL_RUNTIME_THREADPOOL, "threadpool"},
                                  {DNNL_RUNTIME_OCL, "OpenCL"},
                                  {DNNL_RUNTIME_SYCL, "SYCL"},
                                  {DNNL_RUNTIME_ZE, "Level Zero"}};
    return name_of((int)v, names, COUNT_OF(names), "", "unknown");
}
