// The process's settings. Those of the JIT and of the primitive cache are kept and have no effect.
#include "log.h"

#include <pthread.h>
#include <strings.h>

static const struct isa {
    dnnl_cpu_isa_t code;
    const char *name, *alias; // as ONEDNN_MAX_CPU_ISA has them
    const char *level;        // kilnn's; null for no limit
} isas[] = {
    {dnnl_cpu_isa_sse41, "sse41", "", "portable"},
    {dnnl_cpu_isa_avx, "avx", "", "portable"},
    {dnnl_cpu_isa_avx2, "avx2", "", "avx2"},
    {dnnl_cpu_isa_avx2_vnni, "avx2_vnni", "", "avx2_vnni"},
    {dnnl_cpu_isa_avx2_vnni_2, "avx2_vnni_2", "", "avx2_vnni"},
    {dnnl_cpu_isa_avx512_core, "avx512_core", "", "avx512"},
    {dnnl_cpu_isa_avx512_core_vnni, "avx512_core_vnni", "", "avx512_vnni"},
    {dnnl_cpu_isa_avx512_core_bf16, "avx512_core_bf16", "", "avx512_bf16"},
    {dnnl_cpu_isa_avx10_1_512, "avx10_1_512", "avx512_core_fp16", NULL},
    {dnnl_cpu_isa_avx10_1_512_amx, "avx10_1_512_amx", "avx512_core_amx", NULL},
    {dnnl_cpu_isa_avx10_1_512_amx_fp16, "avx10_1_512_amx_fp16", "avx512_core_amx_fp16", NULL},
    {dnnl_cpu_isa_avx10_2, "avx10_2", "avx10_2_512", NULL},
    {dnnl_cpu_isa_avx10_2_amx_2, "avx10_2_amx_2", "avx10_2_512_amx_2", NULL},
    {dnnl_cpu_isa_default, "default", "all", NULL}};

static pthread_once_t isa_once = PTHREAD_ONCE_INIT;
// Handed to the thread that wins isa_once, which clears it.
static _Thread_local const struct isa *requested_isa;

static atomic_int cache_capacity = 1024, isa_hints, fpmath_mode;

static const struct isa *isa_in_environment(void) {
    const char *name = setting("MAX_CPU_ISA");
    if (!*name)
        return NULL;
    for (int i = 0; i < COUNT_OF(isas); i++)
        if (strcasecmp(name, isas[i].name) == 0 || strcasecmp(name, isas[i].alias) == 0)
            return &isas[i];
    log_refusal(dnnl_invalid_arguments, "ONEDNN_MAX_CPU_ISA", "unknown name, ignored");
    return NULL;
}

static void limit_isa(void) {
    const struct isa *isa = requested_isa ? requested_isa : isa_in_environment();
    requested_isa = NULL;
    if (isa && isa->level)
        reported(kilnn_set_max_isa(isa->level));
}

void start_kilnn(void) {
    pthread_once(&isa_once, limit_isa);
}

dnnl_status_t dnnl_set_max_cpu_isa(dnnl_cpu_isa_t isa) {
    for (int i = 0; i < COUNT_OF(isas); i++) {
        if (isas[i].code != isa)
            continue;
        requested_isa = &isas[i];
        start_kilnn();
        if (!requested_isa)
            return dnnl_success;
        requested_isa = NULL;
        return INVALID("the instruction set has already been chosen");
    }
    return INVALID("%d is not an instruction set", isa);
}

dnnl_cpu_isa_t dnnl_get_effective_cpu_isa(void) {
    kilnn_info info;
    start_kilnn();
    if (reported(kilnn_get_info(&info)) != dnnl_success)
        return dnnl_cpu_isa_default;
    for (int i = 0; isas[i].level; i++)
        if (strcmp(isas[i].level, info.isa) == 0)
            return isas[i].code;
    return dnnl_cpu_isa_default;
}

dnnl_status_t dnnl_set_cpu_isa_hints(dnnl_cpu_isa_hints_t hints) {
    static atomic_flag is_set = ATOMIC_FLAG_INIT;
    REQUIRE(hints == dnnl_cpu_isa_no_hints || hints == dnnl_cpu_isa_prefer_ymm);
    if (atomic_flag_test_and_set(&is_set))
        return REFUSE(dnnl_runtime_error, "the hints have already been set");
    isa_hints = (int)hints;
    return dnnl_success;
}

dnnl_cpu_isa_hints_t dnnl_get_cpu_isa_hints(void) {
    return (dnnl_cpu_isa_hints_t)isa_hints;
}

__attribute__((constructor)) static void read_fpmath_setting(void) {
    for (int mode = 0; mode <= dnnl_fpmath_mode_tf32; mode++)
        if (strcasecmp(setting("DEFAULT_FPMATH_MODE"), dnnl_fpmath_mode2str(mode)) == 0)
            fpmath_mode = mode;
}

dnnl_status_t dnnl_get_default_fpmath_mode(dnnl_fpmath_mode_t *mode) {
    REQUIRE(mode);
    *mode = (dnnl_fpmath_mode_t)fpmath_mode;
    return dnnl_success;
}

dnnl_status_t dnnl_set_default_fpmath_mode(dnnl_fpmath_mode_t mode) {
    REQUIRE((unsigned)mode <= dnnl_fpmath_mode_tf32);
    fpmath_mode = (int)mode;
    return dnnl_success;
}

dnnl_status_t dnnl_get_primitive_cache_capacity(int *capacity) {
    REQUIRE(capacity);
    *capacity = cache_capacity;
    return dnnl_success;
}

dnnl_status_t dnnl_set_primitive_cache_capacity(int capacity) {
    REQUIRE(capacity >= 0);
    cache_capacity = capacity;
    return dnnl_success;
}

dnnl_status_t dnnl_set_jit_dump(int enable) {
    (void)enable;
    return dnnl_success;
}

dnnl_status_t dnnl_set_jit_profiling_flags(unsigned flags) {
    REQUIRE(flags < 2 * DNNL_JIT_PROFILE_LINUX_JITDUMP_USE_TSC);
    return dnnl_success;
}

dnnl_status_t dnnl_set_jit_profiling_jitdumpdir(const char *dir) {
    (void)dir;
    return dnnl_success;
}

const dnnl_version_t *dnnl_version(void) {
    static const dnnl_version_t version = {DNNL_VERSION_MAJOR, DNNL_VERSION_MINOR,
                                           DNNL_VERSION_PATCH, "kilnn",
                                           DROP_IN_RUNTIME,    DNNL_RUNTIME_NONE};
    return &version;
}
