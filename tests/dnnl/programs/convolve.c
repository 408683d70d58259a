// A user's C program: a fused convolution with formats of the library's choice, checked against
// plain loops. It prints the library's hash, its instruction set and the implementation.
#include <math.h>
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call)                                                      \
    do {                                                                 \
        const dnnl_status_t status = (call);                             \
        if (status != dnnl_success) {                                    \
            fprintf(stderr, "%s: %s\n", #call, dnnl_status2str(status)); \
            exit(1);                                                     \
        }                                                                \
    } while (0)

enum {
    IN = 20,
    OUT = 24,
    SIDE = 12
};

static float src[IN][SIDE][SIDE], weights[OUT][IN][3][3], dst[OUT][SIDE][SIDE];
static dnnl_engine_t engine;
static dnnl_stream_t stream;

static dnnl_memory_desc_t describe(const dnnl_dim_t *dims, dnnl_format_tag_t tag) {
    dnnl_memory_desc_t md;
    CHECK(dnnl_memory_desc_create_with_tag(&md, 4, dims, dnnl_f32, tag));
    return md;
}

static dnnl_memory_t memory_of(const_dnnl_memory_desc_t md, void *data) {
    dnnl_memory_t memory;
    CHECK(dnnl_memory_create(&memory, md, engine, data));
    return memory;
}

static void run(dnnl_primitive_desc_t pd, int count, const dnnl_exec_arg_t *args) {
    dnnl_primitive_t primitive;
    CHECK(dnnl_primitive_create(&primitive, pd));
    CHECK(dnnl_primitive_execute(primitive, stream, count, args));
    CHECK(dnnl_stream_wait(stream));
    CHECK(dnnl_primitive_destroy(primitive));
}

static dnnl_memory_t reorder(dnnl_memory_t from, dnnl_memory_t to) {
    const_dnnl_memory_desc_t from_md, to_md;
    dnnl_primitive_desc_t pd;
    CHECK(dnnl_memory_get_memory_desc(from, &from_md));
    CHECK(dnnl_memory_get_memory_desc(to, &to_md));
    CHECK(dnnl_reorder_primitive_desc_create(&pd, from_md, engine, to_md, engine, NULL));
    run(pd, 2, (dnnl_exec_arg_t[]){{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
    CHECK(dnnl_primitive_desc_destroy(pd));
    return to;
}

static float expected(int out, int y, int x) {
    float sum = 0;
    for (int in = 0; in < IN; in++)
        for (int tap = 0; tap < 9; tap++) {
            const int row = y + tap / 3 - 1, column = x + tap % 3 - 1;
            if (row >= 0 && row < SIDE && column >= 0 && column < SIDE)
                sum += src[in][row][column] * weights[out][in][tap / 3][tap % 3];
        }
    return fmaxf(sum, 0);
}

static dnnl_primitive_desc_t describe_layer(const dnnl_dims_t dims[3]) {
    dnnl_post_ops_t relu;
    dnnl_primitive_attr_t attr;
    dnnl_primitive_desc_t pd;
    const dnnl_dims_t ones = {1, 1}, zeros = {0};
    CHECK(dnnl_post_ops_create(&relu));
    CHECK(dnnl_post_ops_append_eltwise(relu, dnnl_eltwise_relu, 0, 0));
    CHECK(dnnl_primitive_attr_create(&attr));
    CHECK(dnnl_primitive_attr_set_post_ops(attr, relu));
    CHECK(dnnl_convolution_forward_primitive_desc_create(
        &pd, engine, dnnl_forward_inference, dnnl_convolution_auto,
        describe(dims[0], dnnl_format_tag_any), describe(dims[1], dnnl_format_tag_any), NULL,
        describe(dims[2], dnnl_format_tag_any), ones, zeros, ones, ones, attr));
    return pd;
}

int main(void) {
    for (int i = 0; i < IN * SIDE * SIDE; i++)
        src[i / (SIDE * SIDE)][i / SIDE % SIDE][i % SIDE] = sinf((float)i);
    for (int i = 0; i < OUT * IN * 9; i++)
        weights[i / (IN * 9)][i / 9 % IN][i / 3 % 3][i % 3] = cosf((float)(i * i % 101));
    CHECK(dnnl_engine_create(&engine, dnnl_cpu, 0));
    CHECK(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));

    const dnnl_dims_t dims[] = {{1, IN, SIDE, SIDE}, {OUT, IN, 3, 3}, {1, OUT, SIDE, SIDE}};
    dnnl_primitive_desc_t pd = describe_layer(dims);
    dnnl_exec_arg_t args[] = {{DNNL_ARG_SRC, NULL}, {DNNL_ARG_WEIGHTS, NULL}, {DNNL_ARG_DST, NULL}};
    for (int i = 0; i < 3; i++)
        args[i].memory =
            memory_of(dnnl_primitive_desc_query_md(pd, dnnl_query_exec_arg_md, args[i].arg),
                      DNNL_MEMORY_ALLOCATE);
    reorder(memory_of(describe(dims[0], dnnl_nchw), src), args[0].memory);
    reorder(memory_of(describe(dims[1], dnnl_oihw), weights), args[1].memory);
    run(pd, 3, args);
    reorder(args[2].memory, memory_of(describe(dims[2], dnnl_nchw), dst));

    for (int i = 0; i < OUT * SIDE * SIDE; i++) {
        const int out = i / (SIDE * SIDE), y = i / SIDE % SIDE, x = i % SIDE;
        if (!(fabsf(dst[out][y][x] - expected(out, y, x)) < 1e-3f)) {
            fprintf(stderr, "dst[%d][%d][%d] is wrong\n", out, y, x);
            return 1;
        }
    }
    const char *implementation;
    CHECK(dnnl_primitive_desc_query(pd, dnnl_query_impl_info_str, 0, &implementation));
    printf("right, by %s on %s with %s\n", dnnl_version()->hash,
           dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa()), implementation);
    return 0;
}
