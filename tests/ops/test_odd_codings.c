// Scales and zero points that no quantiser makes. An operation on such bytes gives what it gives on
// the f32 values that they stand for. If a scale is not finite, it must only be safe.
#include "support/testing.h"

typedef kilnn_status operation(kilnn_tensor src, kilnn_tensor dst);

static kilnn_status relu(kilnn_tensor src, kilnn_tensor dst) {
    return kilnn_unary(&(kilnn_unary_args){KILNN_RELU, 0, 0, src, dst});
}

static kilnn_status clamp(kilnn_tensor src, kilnn_tensor dst) {
    return kilnn_unary(&(kilnn_unary_args){KILNN_CLAMP, -3, 20, src, dst});
}

static kilnn_status add(kilnn_tensor src, kilnn_tensor dst) {
    return kilnn_binary(
        &(kilnn_binary_args){.function = KILNN_ADD, .a = src, .b = src, .dst = dst});
}

static kilnn_status prelu(kilnn_tensor src, kilnn_tensor dst) {
    return kilnn_prelu(&(kilnn_prelu_args){src, src, dst});
}

static kilnn_status sum(kilnn_tensor src, kilnn_tensor dst) {
    return kilnn_weighted_sum(
        &(kilnn_weighted_sum_args){(kilnn_tensor[]){src, src}, 2, (float[]){2, -1}, dst});
}

static kilnn_status concat(kilnn_tensor src, kilnn_tensor dst) {
    return kilnn_concat(&(kilnn_concat_args){.src = &src, .src_count = 1, .dst = dst});
}

static kilnn_status softmax(kilnn_tensor src, kilnn_tensor dst) {
    return kilnn_softmax(&(kilnn_softmax_args){.src = src, .dst = dst, .axis = KILNN_LIST(1)});
}

static kilnn_status layer_norm(kilnn_tensor src, kilnn_tensor dst) {
    return kilnn_norm(&(kilnn_norm_args){
        .kind = KILNN_NORM_LAYER, .inner_axes = 3, .epsilon = 1, .src = src, .dst = dst});
}

#define DEFINE_POOL(name, pool_kind)                                        \
    static kilnn_status name(kilnn_tensor src, kilnn_tensor dst) {          \
        return kilnn_pool(&(kilnn_pool_args){.kind = pool_kind,             \
                                             .src = src,                    \
                                             .dst = dst,                    \
                                             .kernel = KILNN_LIST(3, 3),    \
                                             .stride = KILNN_LIST(1, 1),    \
                                             .padding = KILNN_LIST(1, 1)}); \
    }
#define DEFINE_RESAMPLE(name, resample_kind)                                           \
    static kilnn_status name(kilnn_tensor src, kilnn_tensor dst) {                     \
        return kilnn_resample(&(kilnn_resample_args){                                  \
            .kind = resample_kind, .src = src, .dst = dst, .size = KILNN_LIST(8, 8)}); \
    }
#define DEFINE_REDUCE(name, reduce_kind)                                   \
    static kilnn_status name(kilnn_tensor src, kilnn_tensor dst) {         \
        return kilnn_reduce(&(kilnn_reduce_args){.kind = reduce_kind,      \
                                                 .src = src,               \
                                                 .dst = dst,               \
                                                 .axes = KILNN_LIST(2, 3), \
                                                 .keep_axes = true});      \
    }

DEFINE_POOL(max_pool, KILNN_POOL_MAX)
DEFINE_POOL(average_pool, KILNN_POOL_AVERAGE)
DEFINE_POOL(padded_pool, KILNN_POOL_AVERAGE_PADDED)
DEFINE_RESAMPLE(nearest, KILNN_RESAMPLE_NEAREST)
DEFINE_RESAMPLE(linear, KILNN_RESAMPLE_LINEAR)
DEFINE_REDUCE(total, KILNN_REDUCE_SUM)
DEFINE_REDUCE(mean, KILNN_REDUCE_MEAN)
DEFINE_REDUCE(least, KILNN_REDUCE_MIN)
DEFINE_REDUCE(most, KILNN_REDUCE_MAX)

#define CASE(name, side) \
    { #name, name, side }
static const struct {
    const char *name;
    operation *run;
    int64_t side; // of dst; src's is 4
} cases[] = {CASE(relu, 4),     CASE(clamp, 4),        CASE(add, 4),         CASE(prelu, 4),
             CASE(sum, 4),      CASE(concat, 4),       CASE(softmax, 4),     CASE(layer_norm, 4),
             CASE(max_pool, 4), CASE(average_pool, 4), CASE(padded_pool, 4), CASE(nearest, 8),
             CASE(linear, 8),   CASE(total, 1),        CASE(mean, 1),        CASE(least, 1),
             CASE(most, 1)};

static kilnn_tensor odd_bytes(kilnn_type type, kilnn_list shape, layout order) {
    static const double scales[] = {1, 0.5, -1, -0.25, -4, 0x1p40, 0x1p-40, 0, INFINITY, NAN};
    static const double points[] = {0, 3, 127, -128, 255, 300, -1000, 70000, 5e6, -0x1p23};
    kilnn_tensor tensor = new_tensor(type, shape, order);
    const double scale = scales[random_int(0, COUNT_OF(scales) - 1)],
                 point = points[random_int(0, COUNT_OF(points) - 1)];
    tensor.scale = one_value(KILNN_F32, scale);
    tensor.zero_point = one_value(KILNN_S32, point);
    note(" [scale %g, zero point %g]", scale, point);
    return tensor;
}

static bool has_finite_scale(const kilnn_tensor *tensor) {
    return !tensor->scale || isfinite(*(const float *)tensor->scale->data);
}

static void odd_problem(void) {
    const int index = (int)random_int(0, COUNT_OF(cases) - 1);
    const int64_t channels = one_in(2) ? 64 : random_int(1, 70), side = cases[index].side;
    const layout order = one_in(3) ? DENSE : CHANNELS_LAST;
    const kilnn_type type = one_in(2) ? KILNN_S8 : KILNN_U8;
    const kilnn_list shape = KILNN_LIST(1, channels, side, side);
    note("\n  %s", cases[index].name);
    const kilnn_tensor src = odd_bytes(type, KILNN_LIST(1, channels, 4, 4), order);
    fill_bits(&src);
    kilnn_tensor dst = new_tensor(KILNN_F32, shape, order);
    if (one_in(2)) {
        dst = new_tensor(type, shape, order);
        dst.scale = src.scale;
        dst.zero_point = src.zero_point;
    } else if (!one_in(3)) {
        dst = odd_bytes(type, shape, order);
    }
    note_tensor("dst", &dst);
    const kilnn_tensor values = new_tensor(KILNN_F32, shape_of(&src), order),
                       results = new_tensor(KILNN_F32, shape, order);
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){src, values}));
    assert_ok(cases[index].run(values, results));
    ref_array expected = values_of(&results), given = values_of(&values);
    set_errors(&expected, 1e-6 * fmax(largest_magnitude(&expected), largest_magnitude(&given)));
    assert_ok(cases[index].run(src, dst));
    if (has_finite_scale(&src) && has_finite_scale(&dst))
        assert_close(&dst, &expected);
}

static void bytes_stand_for_their_values(void) {
    for_each_seed(1000, odd_problem);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(bytes_stand_for_their_values)};
    return RUN_KERNEL_TESTS(tests);
}
