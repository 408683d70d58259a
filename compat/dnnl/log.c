#include "log.h"

#include "problem.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#define PREFIX "onednn_verbose,v1,"

atomic_int logged_events;

const char *setting(const char *name) {
    char variable[64];
    snprintf(variable, sizeof variable, "ONEDNN_%s", name);
    const char *value = getenv(variable);
    snprintf(variable, sizeof variable, "DNNL_%s", name);
    if (!value)
        value = getenv(variable);
    return value ? value : "";
}

static int events_named(const char *word, size_t length) {
    static const struct {
        const char *word;
        int events;
    } words[] = {{"error", LOG_REFUSALS},
                 {"check", LOG_REFUSALS},
                 {"dispatch", LOG_REFUSALS},
                 {"profile_exec", LOG_EXECUTIONS},
                 {"profile_create", LOG_CREATIONS},
                 {"profile", LOG_EXECUTIONS | LOG_CREATIONS},
                 {"1", LOG_REFUSALS | LOG_EXECUTIONS},
                 {"2", LOG_REFUSALS | LOG_EXECUTIONS | LOG_CREATIONS},
                 {"all", LOG_REFUSALS | LOG_EXECUTIONS | LOG_CREATIONS}};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (strlen(words[i].word) == length && strncmp(word, words[i].word, length) == 0)
            return words[i].events;
    return 0;
}

__attribute__((constructor)) static void read_verbose_setting(void) {
    for (const char *word = setting("VERBOSE"); *word; word += strspn(word, ", ")) {
        const size_t length = strcspn(word, ", ");
        logged_events |= events_named(word, length);
        word += length;
    }
}

dnnl_status_t dnnl_set_verbose(int level) {
    REQUIRE(level >= 0 && level <= 2);
    logged_events = events_named(&"012"[level], 1);
    return dnnl_success;
}

dnnl_status_t dnnl_verbose_profiling_enabled(int *enabled) {
    REQUIRE(enabled);
    *enabled = logs(LOG_EXECUTIONS | LOG_CREATIONS);
    return dnnl_success;
}

void log_refusal(dnnl_status_t status, const char *where, const char *format, ...) {
    if (!logs(LOG_REFUSALS))
        return;
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    printf(PREFIX "primitive,error,%s,%s,%s\n", dnnl_status2str(status), where, reason);
    fflush(stdout);
}

double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static void print_header(void) {
    kilnn_info info;
    if (kilnn_get_info(&info) != KILNN_OK)
        return;
    printf(PREFIX "info,kilnn %s as oneDNN v%d.%d.%d\n", info.version, DNNL_VERSION_MAJOR,
           DNNL_VERSION_MINOR, DNNL_VERSION_PATCH);
    printf(PREFIX "info,cpu,runtime:%s,nthr:%d\n", info.threading, info.threads);
    printf(PREFIX "info,cpu,isa:%s\n", info.isa);
    printf(PREFIX "primitive,info,template:operation,engine,primitive,implementation,prop_kind,"
                  "memory_descriptors,attributes,auxiliary,problem_desc,exec_time\n");
}

// In the spelling of the format tags, such as aBcd16b.
static void print_layout(const desc *md) {
    int order[DNNL_MAX_NDIMS];
    order_of_axes(md, order);
    for (int i = 0; i < md->ndims; i++)
        putchar((block_size(md, order[i]) > 1 ? 'A' : 'a') + order[i]);
    for (int i = 0; i < md->block_count; i++)
        printf("%" PRId64 "%c", md->blocks[i], 'a' + (int)md->block_axes[i]);
}

static void print_operands(const problem *pd) {
    for (int i = 0; i < pd->own_count; i++) {
        const argument *arg = &pd->arguments[i];
        printf("%s%s:%s::%s:", i ? " " : "", argument_name(arg->id), dnnl_dt2str(arg->md.type),
               dnnl_fmt_kind2str(arg->md.kind));
        if (arg->md.kind == dnnl_blocked)
            print_layout(&arg->md);
        printf("::f0");
    }
}

static void print_attributes(const struct dnnl_primitive_attr *attr) {
    if (attr->scratchpad_mode == dnnl_scratchpad_mode_user)
        printf("attr-scratchpad:user ");
    for (int i = 0; i < attr->coding_count; i++) {
        const coding *entry = &attr->codings[i];
        printf("attr-%s:%s:%d ", entry->id & DNNL_ARG_ATTR_SCALES ? "scales" : "zero-points",
               argument_name(owner_of(entry)), entry->mask);
    }
    for (int i = 0; i < attr->post_ops.count; i++) {
        const post_op *op = &attr->post_ops.ops[i];
        printf("%s%s", i ? "+" : "attr-post-ops:",
               op->algorithm ? dnnl_alg_kind2str(op->algorithm) : dnnl_prim_kind2str(op->kind));
    }
}

static void print_shapes(const problem *pd) {
    for (int i = 0; i < pd->own_count; i++) {
        const desc *md = &pd->arguments[i].md;
        for (int axis = 0; axis < md->ndims; axis++) {
            printf("%s", axis ? "x" : i ? ":" : "");
            if (md->dims[axis] == DNNL_RUNTIME_DIM_VAL)
                putchar('*');
            else
                printf("%" PRId64, md->dims[axis]);
        }
    }
}

void log_primitive(const char *event, const problem *pd, const char *kernel, double started) {
    static atomic_flag has_header = ATOMIC_FLAG_INIT;
    const double elapsed = milliseconds() - started;
    flockfile(stdout);
    if (!atomic_flag_test_and_set(&has_header))
        print_header();
    printf(PREFIX "primitive,%s,cpu,%s,%s,%s,", event, dnnl_prim_kind2str(pd->kind), kernel,
           dnnl_prop_kind2str(pd->propagation));
    print_operands(pd);
    putchar(',');
    print_attributes(&pd->attr);
    printf(",%s%s,", pd->algorithm ? "alg:" : "",
           pd->algorithm ? dnnl_alg_kind2str(pd->algorithm) : "");
    print_shapes(pd);
    printf(",%g\n", elapsed);
    fflush(stdout);
    funlockfile(stdout);
}
