// What oneDNN's ABI costs: the time to create a primitive on a cache miss, for the real library and
// for the drop-in, and what the drop-in adds to a call of kilnn_plan_run.
//
// usage: dnnl_overhead REAL_LIBDNNL
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <kilnn/kilnn.h>
#include <oneapi/dnnl/dnnl.h>

#define CREATIONS 15
#define ROUNDS 30
#define CALLS 2000
#define BUFFER_FLOATS 8192

// X(name) for each function that is used.
// clang-format off
#define FOR_EACH_FUNCTION(X) \
    X(engine_create) \
    X(stream_create) \
    X(set_primitive_cache_capacity) \
    X(memory_desc_create_with_tag) \
    X(memory_desc_destroy) \
    X(memory_create) \
    X(primitive_create) \
    X(primitive_destroy) \
    X(primitive_execute) \
    X(primitive_desc_destroy) \
    X(primitive_desc_query_md) \
    X(convolution_forward_primitive_desc_create) \
    X(matmul_primitive_desc_create) \
    X(pooling_forward_primitive_desc_create) \
    X(eltwise_forward_primitive_desc_create) \
    X(softmax_forward_primitive_desc_create) \
    X(layer_normalization_forward_primitive_desc_create) \
    X(reorder_primitive_desc_create) \
    X(lstm_forward_primitive_desc_create)
// clang-format on

typedef struct library {
#define DECLARE(name) __typeof__(&dnnl_##name) name;
    FOR_EACH_FUNCTION(DECLARE)
    dnnl_engine_t engine;
    dnnl_stream_t stream;
} library;

typedef enum operation {
    CONVOLUTION,
    DEPTHWISE,
    MATMUL,
    POOLING,
    GELU,
    SOFTMAX,
    LAYER_NORM,
    REORDER,
    LSTM
} operation;

typedef struct problem {
    const char *name;
    operation kind;
    kilnn_list src, weights, dst, bias;
} problem;

static void check(bool has_succeeded, const char *what) {
    if (has_succeeded)
        return;
    fprintf(stderr, "dnnl_overhead: %s\n", what);
    exit(1);
}

#define CHECK(call) check((call) == 0, #call " failed")

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

// With no cache, every creation is a miss.
static library load(const char *path) {
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    check(handle, handle ? "" : dlerror());
    library l;
#define LOAD(name)                                             \
    l.name = (__typeof__(l.name))dlsym(handle, "dnnl_" #name); \
    check(l.name, "the library has no dnnl_" #name);
    FOR_EACH_FUNCTION(LOAD)
    CHECK(l.engine_create(&l.engine, dnnl_cpu, 0));
    CHECK(l.stream_create(&l.stream, l.engine, dnnl_stream_default_flags));
    CHECK(l.set_primitive_cache_capacity(0));
    return l;
}

static dnnl_memory_desc_t describe(const library *l, kilnn_list shape, dnnl_format_tag_t tag) {
    dnnl_memory_desc_t md;
    CHECK(l->memory_desc_create_with_tag(&md, shape.count, shape.values, dnnl_f32, tag));
    return md;
}

static dnnl_status_t create_descriptor(const library *l, operation kind, dnnl_memory_desc_t md[4],
                                       dnnl_primitive_desc_t *pd) {
    const dnnl_prop_kind_t pass = dnnl_forward_inference;
    const dnnl_dims_t zero = {0}, one = {1, 1}, two = {2, 2};
    switch (kind) {
    case CONVOLUTION:
    case DEPTHWISE:
        return l->convolution_forward_primitive_desc_create(pd, l->engine, pass,
                                                            dnnl_convolution_auto, md[0], md[1],
                                                            NULL, md[2], one, zero, one, one, NULL);
    case MATMUL:
        return l->matmul_primitive_desc_create(pd, l->engine, md[0], md[1], NULL, md[2], NULL);
    case POOLING:
        return l->pooling_forward_primitive_desc_create(
            pd, l->engine, pass, dnnl_pooling_max, md[0], md[2], two, two, zero, zero, zero, NULL);
    case GELU:
        return l->eltwise_forward_primitive_desc_create(pd, l->engine, pass, dnnl_eltwise_gelu_erf,
                                                        md[0], md[2], 0, 0, NULL);
    case SOFTMAX:
        return l->softmax_forward_primitive_desc_create(pd, l->engine, pass, dnnl_softmax_accurate,
                                                        md[0], md[2], 1, NULL);
    case LAYER_NORM:
        return l->layer_normalization_forward_primitive_desc_create(pd, l->engine, pass, md[0],
                                                                    md[2], NULL, 1e-5f, 0, NULL);
    case REORDER:
        return l->reorder_primitive_desc_create(pd, md[0], l->engine, md[2], l->engine, NULL);
    default:
        return l->lstm_forward_primitive_desc_create(
            pd, l->engine, pass, dnnl_unidirectional_left2right, md[0], NULL, NULL, md[1], md[1],
            NULL, NULL, md[3], md[2], NULL, NULL, 0, NULL);
    }
}

// Returns the time for the descriptor and the primitive.
static double create(const library *l, const problem *p, dnnl_primitive_desc_t *pd,
                     dnnl_primitive_t *primitive) {
    const dnnl_format_tag_t tag = p->src.count == 4   ? dnnl_nhwc
                                  : p->src.count == 3 ? dnnl_tnc
                                                      : dnnl_ab;
    dnnl_memory_desc_t md[] = {describe(l, p->src, p->kind == REORDER ? dnnl_nchw : tag),
                               describe(l, p->weights, dnnl_format_tag_any),
                               describe(l, p->dst, tag), describe(l, p->bias, dnnl_format_tag_any)};
    const double started = nanoseconds();
    CHECK(create_descriptor(l, p->kind, md, pd));
    CHECK(l->primitive_create(primitive, *pd));
    const double elapsed = nanoseconds() - started;
    for (int i = 0; i < 4; i++)
        CHECK(l->memory_desc_destroy(md[i]));
    return elapsed;
}

static double best_creation(const library *l, const problem *p) {
    double best = INFINITY;
    for (int i = 0; i < CREATIONS; i++) {
        dnnl_primitive_desc_t pd;
        dnnl_primitive_t primitive;
        best = fmin(best, create(l, p, &pd, &primitive));
        CHECK(l->primitive_destroy(primitive));
        CHECK(l->primitive_desc_destroy(pd));
    }
    return best;
}

static void time_creations(const library *real, const library *ours) {
    const kilnn_list image = KILNN_LIST(1, 64, 56, 56), rows = KILNN_LIST(128, 768),
                     none = KILNN_EMPTY_LIST;
    const problem problems[] = {
        {"conv 3x3", CONVOLUTION, image, KILNN_LIST(64, 64, 3, 3), image, none},
        {"depthwise 3x3", DEPTHWISE, image, KILNN_LIST(64, 1, 1, 3, 3), image, none},
        {"matmul", MATMUL, rows, KILNN_LIST(768, 768), rows, none},
        {"max pooling", POOLING, image, none, KILNN_LIST(1, 64, 28, 28), none},
        {"gelu", GELU, rows, none, rows, none},
        {"softmax", SOFTMAX, rows, none, rows, none},
        {"layer norm", LAYER_NORM, rows, none, rows, none},
        {"reorder", REORDER, image, none, image, none},
        {"lstm", LSTM, KILNN_LIST(20, 8, 256), KILNN_LIST(1, 1, 256, 4, 256),
         KILNN_LIST(20, 8, 256), KILNN_LIST(1, 1, 4, 256)}};
    printf("%-16s %12s %12s %8s\n", "creation", "oneDNN us", "drop-in us", "ratio");
    for (size_t i = 0; i < sizeof problems / sizeof *problems; i++) {
        const double theirs = best_creation(real, &problems[i]),
                     mine = best_creation(ours, &problems[i]);
        printf("%-16s %12.2f %12.2f %8.1f\n", problems[i].name, theirs / 1e3, mine / 1e3,
               theirs / mine);
    }
}

typedef struct call {
    const library *library;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t args[3];
    int count;
} call;

static call prepare_call(const library *l, const problem *p, float buffers[3][BUFFER_FLOATS]) {
    call c = {l, .args = {{DNNL_ARG_SRC, NULL}, {DNNL_ARG_DST, NULL}, {DNNL_ARG_WEIGHTS, NULL}},
              .count = p->weights.count ? 3 : 2};
    dnnl_primitive_desc_t pd;
    create(l, p, &pd, &c.primitive);
    for (int i = 0; i < c.count; i++)
        CHECK(
            l->memory_create(&c.args[i].memory,
                             l->primitive_desc_query_md(pd, dnnl_query_exec_arg_md, c.args[i].arg),
                             l->engine, buffers[i]));
    return c;
}

static kilnn_plan *plan_of(const problem *p, float buffers[3][BUFFER_FLOATS]) {
    const kilnn_tensor src = kilnn_channels_last(buffers[0], KILNN_F32, p->src),
                       dst = kilnn_channels_last(buffers[1], KILNN_F32, p->dst);
    const kilnn_tensor weights = kilnn_dense(NULL, KILNN_F32, p->weights);
    kilnn_plan *plan;
    if (p->kind == GELU) {
        CHECK(kilnn_unary_plan(&(kilnn_unary_args){KILNN_GELU, .src = src, .dst = dst}, &plan));
    } else if (p->kind == MATMUL) {
        kilnn_matmul_args args = {src, weights, .dst = dst};
        CHECK(kilnn_matmul_packed_layout(&args, &args.weights));
        args.weights.data = buffers[2];
        CHECK(kilnn_matmul_plan(&args, &plan));
    } else {
        kilnn_conv_args args = {src, weights, .dst = dst, .padding = KILNN_LIST(1, 1)};
        CHECK(kilnn_conv_packed_layout(&args, &args.weights));
        args.weights.data = buffers[2];
        CHECK(kilnn_conv_plan(&args, &plan));
    }
    return plan;
}

// The plan keeps its own data, so the binding of names counts against the drop-in.
static void time_call(const library *real, const library *ours, const problem *p) {
    static _Alignas(64) float buffers[3][BUFFER_FLOATS];
    static char scratch[1 << 20];
    const call calls[] = {prepare_call(real, p, buffers), prepare_call(ours, p, buffers)};
    kilnn_plan *plan = plan_of(p, buffers);
    const kilnn_plan_run_args args = {.scratch = scratch, .scratch_bytes = sizeof scratch};
    double best[] = {INFINITY, INFINITY, INFINITY};
    for (int round = 0; round < 3 * ROUNDS; round++) {
        const call *c = round % 3 < 2 ? &calls[round % 3] : NULL;
        const double started = nanoseconds();
        for (int i = 0; i < CALLS; i++)
            CHECK(c ? (int)c->library->primitive_execute(c->primitive, c->library->stream, c->count,
                                                         c->args)
                    : (int)kilnn_plan_run(plan, &args));
        best[round % 3] = fmin(best[round % 3], (nanoseconds() - started) / CALLS);
    }
    printf("%-16s %12.0f %12.0f %8.0f %8.0f\n", p->name, best[0], best[1], best[2],
           best[1] - best[2]);
    kilnn_plan_destroy(plan);
}

int main(int argc, char **argv) {
    check(argc == 2, "usage: dnnl_overhead REAL_LIBDNNL");
    const library real = load(argv[1]), ours = load(OUR_DNNL);
    time_creations(&real, &ours);
    const kilnn_list row = KILNN_LIST(1, 16), image = KILNN_LIST(1, 4, 2, 2),
                     none = KILNN_EMPTY_LIST;
    printf("\n%-16s %12s %12s %8s %8s\n", "call", "oneDNN ns", "drop-in ns", "kilnn ns", "added");
    time_call(&real, &ours, &(problem){"gelu", GELU, row, none, row, none});
    time_call(&real, &ours, &(problem){"matmul", MATMUL, row, KILNN_LIST(16, 16), row, none});
    time_call(&real, &ours,
              &(problem){"conv 3x3", CONVOLUTION, image, KILNN_LIST(4, 4, 3, 3), image, none});
    return 0;
}
