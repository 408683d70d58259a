// Matrix products of narrow types.
#include "reference/matmul.h"
#include "support/codings.h"
#include "support/factors.h"
#include "support/matmul_problem.h"
#include "support/testing.h"

static kilnn_list batched(kilnn_list batch, int64_t rows, int64_t columns) {
    return ref_append(ref_append(random_broadcastable(batch), rows), columns);
}

static layout usual_layout(void) {
    return one_in(3) ? ANY_INPUT : one_in(3) ? TRANSPOSED : DENSE;
}

static factor_shapes shapes_of(kilnn_list src, kilnn_list weights) {
    const int k_axis = weights.count > 1 ? weights.count - 2 : 0;
    // Repeated terms all round the same way, past REF_SUM_ERROR, so only the weights have them.
    return (factor_shapes){src,
                           weights,
                           one_in(3) ? ANY_OUTPUT : DENSE,
                           usual_layout(),
                           (1U << (src.count - 1)) - 1,
                           2U << k_axis,
                           (1U << k_axis) - 1,
                           1U << k_axis};
}

static factor_shapes matrices(int64_t m, int64_t k, int64_t n) {
    return shapes_of(KILNN_LIST(m, k), KILNN_LIST(k, n));
}

// Whole eights, or one short of them.
static int64_t random_terms(int64_t most_eights) {
    const int64_t terms = 8 * random_int(1, most_eights);
    return terms - one_in(3);
}

static factor_shapes random_shapes(void) {
    const int64_t largest = one_in(3) ? 100 : 24;
    kilnn_list size = random_list(3, one_in(30) ? 0 : 1, largest);
    switch (random_int(0, 5)) {
    case 0: {
        const int64_t n = random_int(1, 200);
        const int64_t k = random_terms(40);
        return matrices(random_int(1, 9), k, n);
    }
    case 1: {
        const int64_t n = random_int(1, 4);
        return matrices(size.values[0], random_int(20, 400), n);
    }
    case 2:
        return matrices(size.values[0], size.values[1], size.values[2]);
    case 3:
        return shapes_of(
            KILNN_LIST(2, size.values[0], 3, 4 + size.values[1] % 3 * 4),
            KILNN_LIST(2, size.values[0], 4 + size.values[1] % 3 * 4, size.values[2] % 20));
    default:
        break;
    }
    const kilnn_list batch = random_list((int)random_int(1, 2), 1, 3);
    const int64_t m = size.values[0] % 15, k = size.values[1], n = size.values[2];
    const kilnn_list weights = one_in(6) ? KILNN_LIST(k) : batched(batch, k, n);
    return shapes_of(one_in(6) ? KILNN_LIST(k) : batched(batch, m, k), weights);
}

static kilnn_tensor maybe_packed(const factors *f, bool packs) {
    return packs ? packed_matmul_weights(&(kilnn_matmul_args){.src = f->src, .weights = f->weights})
                 : f->weights;
}

static void check_real(factor_family family, factor_shapes shapes, bool packs) {
    const factors f = random_factors(family, &shapes, true);
    const kilnn_list shape = ref_matmul_shape(shapes.src, shapes.weights);
    const double range = 1 + sqrt((double)shapes.src.values[shapes.src.count - 1]);
    kilnn_matmul_args args = {.src = f.src,
                              .weights = f.readable,
                              .dst = new_result(shape, one_in(2) ? DENSE : ANY_OUTPUT, range)};
    if (one_in(2))
        args.bias =
            random_bias(shape.count && !one_in(3) ? KILNN_LIST(shape.values[shape.count - 1])
                                                  : random_broadcastable(shape));
    if (one_in(2))
        args.post = random_tail(&args.dst);
    check_matmul_args(&args, maybe_packed(&f, packs), false);
}

DEFINE_RUN(matmul)

static void check_sums(const factors *f, bool packs, bool has_tail) {
    kilnn_matmul_args args = {.src = f->src, .weights = f->weights};
    ref_array expected = expect_matmul(&args);
    args.dst = new_tensor(KILNN_S32, expected.shape, one_in(2) ? DENSE : ANY_OUTPUT);
    if (has_tail) {
        args.bias = new_tensor(KILNN_S32, random_broadcastable(expected.shape), ANY_INPUT);
        fill_bits(&args.bias);
        fill_bits(&args.dst);
        args.post = KILNN_POST(kilnn_post_accumulate(1), kilnn_post_relu());
        expected = expect_matmul(&args);
        const ref_array old = values_of(&args.dst);
        for (int64_t i = 0; i < expected.count; i++)
            expected.values[i] += old.values[i];
    }
    wrap_to_s32(&expected);
    for (int64_t i = 0; i < expected.count && has_tail; i++)
        expected.values[i] = fmax(expected.values[i], 0);
    args.weights = maybe_packed(f, packs);
    note_tensor("src", &args.src);
    note_tensor("weights", &args.weights);
    note_tensor("dst", &args.dst);
    run_matmul(&args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

static void float_problem(void) {
    const bool packs = one_in(3);
    check_real(FLOAT_FACTORS, random_shapes(), packs);
}

static void random_floats(void) {
    for_each_seed(400, float_problem);
    assert_reached("narrow_dot");
    assert_reached("expand");
}

static void scaled_problem(void) {
    const bool packs = one_in(3);
    const factor_shapes shapes = random_shapes();
    check_real(one_in(5) ? S16_FACTORS : BYTE_FACTORS, shapes, packs);
}

static void random_scaled_integers(void) {
    for_each_seed(400, scaled_problem);
    assert_reached("gemm_int8");
}

static void exact_problem(void) {
    const factor_shapes shapes = random_shapes();
    const factors f = random_factors(one_in(3) ? S16_FACTORS : BYTE_FACTORS, &shapes, false);
    const bool has_tail = one_in(3);
    check_sums(&f, one_in(3), has_tail);
}

static void integer_sums_are_exact(void) {
    for_each_seed(400, exact_problem);
    assert_reached("narrow_dot");
    assert_reached("gemm_int16");
}

static void quantised_problem(void) {
    const bool packs = one_in(2);
    check_real(QUANTISED_WEIGHTS, random_shapes(), packs);
}

static void random_quantised_weights(void) {
    for_each_seed(500, quantised_problem);
}

static void extreme_problem(void) {
    const factor_shapes shapes = random_shapes();
    const factors f = random_factors(one_in(4) ? S16_FACTORS : BYTE_FACTORS, &shapes, false);
    fill(&f.src, nearest_in(f.src.type, one_in(3) ? -1e9 : 1e9));
    fill(&f.weights, nearest_in(f.weights.type, one_in(2) ? -1e9 : 1e9));
    check_sums(&f, one_in(2), false);
}

static void sums_of_extreme_values_are_exact(void) {
    for_each_seed(150, extreme_problem);
}

// These are cut along every axis.
static void large_problem(void) {
    static const int64_t sizes[][3] = {{1, 8320, 70},  {3, 4161, 65}, {2, 96, 2100}, {13, 17001, 5},
                                       {40, 1057, 70}, {530, 36, 70}, {14, 300, 270}};
    const int64_t *size = sizes[random_int(0, COUNT_OF(sizes) - 1)];
    factor_shapes shapes = matrices(size[0], size[1], size[2]);
    shapes.weights_order = one_in(2) ? DENSE : TRANSPOSED;
    const factor_family family = (factor_family)random_int(FLOAT_FACTORS, QUANTISED_WEIGHTS);
    if (family == FLOAT_FACTORS || family == QUANTISED_WEIGHTS) {
        check_real(family, shapes, one_in(2));
        return;
    }
    const factors f = random_factors(family, &shapes, false);
    const bool has_tail = one_in(3);
    check_sums(&f, one_in(2), has_tail);
}

static void large_problems(void) {
    for_each_seed(50, large_problem);
}

static factors random_packable(const factor_shapes *shapes) {
    return random_factors((factor_family)random_int(FLOAT_FACTORS, QUANTISED_WEIGHTS), shapes,
                          true);
}

static void round_trip_problem(void) {
    keep_near();
    factor_shapes shapes = random_shapes();
    shapes.weights_order = ANY_OUTPUT;
    const factors f = random_packable(&shapes);
    const bool has_nibbles = f.weights.type != f.readable.type;
    kilnn_tensor unpacked = f.weights;
    const kilnn_tensor packed = maybe_packed(&f, true);
    // The original's bytes, and the same with other elements.
    size_t bytes = 0;
    assert_ok(kilnn_tensor_bytes(&f.weights, &bytes));
    const kilnn_tensor original = has_nibbles ? as_nibbles(&f.readable) : f.weights;
    const snapshot before = take_snapshot(&f.readable);
    const int64_t below = (unsigned char *)f.readable.data - before.memory.start;
    fill(&f.readable, 5);
    if (has_nibbles)
        unpacked.data = as_nibbles(&f.readable).data;
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){packed, unpacked}));
    if (has_nibbles && bytes)
        assert_memory_equal((char *)unpacked.data - (below + 1) / 2,
                            (char *)original.data - (below + 1) / 2, bytes);
    else
        assert_matches(&before, "packing and unpacking");
}

static void packed_weights_unpack_exactly(void) {
    for_each_seed(300, round_trip_problem);
}

// Many rows of these may take other instructions than one row does.
static factors bf16_and_bytes(const factor_shapes *shapes) {
    factors f = {.src = random_coded(KILNN_BF16, shapes->src, shapes->src_order),
                 .weights = new_tensor(one_in(2) ? KILNN_S8 : KILNN_U8, shapes->weights, DENSE)};
    fill_bits(&f.weights);
    f.weights.scale = kept(random_f32(KILNN_LIST(shapes->weights.values[1]), DENSE, false));
    f.weights.zero_point = one_in(2) ? one_value(f.weights.type, 100) : NULL;
    return f;
}

static void check_a_row_alone(factors f) {
    f.src.scale = NULL;
    const kilnn_list shape = ref_matmul_shape(shape_of(&f.src), shape_of(&f.weights));
    kilnn_matmul_args args = {.src = f.src,
                              .weights = maybe_packed(&f, true),
                              .bias = random_bias(KILNN_LIST(shape.values[1])),
                              .dst = new_tensor(KILNN_F32, shape, DENSE)};
    assert_ok(kilnn_matmul(&args));
    const int64_t row = random_int(0, shape.values[0] - 1);
    kilnn_tensor among_others;
    assert_ok(kilnn_slice(&args.dst, 0, row, row + 1, 1, &among_others));
    assert_ok(kilnn_slice(&f.src, 0, row, row + 1, 1, &args.src));
    args.dst = new_tensor(KILNN_F32, shape_of(&among_others), DENSE);
    assert_ok(kilnn_matmul(&args));
    assert_same_bits(&args.dst, &among_others);
}

static void row_problem(void) {
    const int64_t n = random_int(1, one_in(4) ? 4 : 150);
    const int64_t k = random_terms(80);
    const factor_shapes shapes = matrices(random_int(2, 40), k, n);
    check_a_row_alone(one_in(6) ? bf16_and_bytes(&shapes) : random_packable(&shapes));
}

// Dot products take so many terms in chunks.
static void long_row_problem(void) {
    const int64_t k = random_int(1000, 3000), n = random_int(1, 20);
    check_a_row_alone((factors){.src = random_f32(KILNN_LIST(random_int(2, 9), k), DENSE, false),
                                .weights = random_f32(KILNN_LIST(k, n), DENSE, false)});
}

static void a_row_gives_the_same_bits_alone(void) {
    for_each_seed(150, row_problem);
    for_each_seed(20, long_row_problem);
}

static void a_bf16_sum_is_kept_in_f32(void) {
    for (int i = 0; i < 8; i++) {
        const int64_t m = i & 1 ? 1 : 20, n = i & 2 ? 1 : 20;
        kilnn_matmul_args args = {.src = new_tensor(KILNN_BF16, KILNN_LIST(m, 4096), DENSE),
                                  .weights = new_tensor(KILNN_BF16, KILNN_LIST(4096, n), DENSE),
                                  .dst = new_tensor(KILNN_BF16, KILNN_LIST(m, n), DENSE)};
        fill(&args.src, 1);
        fill(&args.weights, 1);
        check_matmul_args(&args, i & 4 ? packed_matmul_weights(&args) : args.weights, true);
        end_problem();
    }
}

static void special_value_problem(void) {
    const int64_t n = random_int(1, 9);
    const int64_t k = random_int(1, 100);
    const factor_shapes shapes = matrices(random_int(1, 20), k, n);
    const factors f = random_factors(FLOAT_FACTORS, &shapes, false);
    const kilnn_matmul_args args = {
        .src = f.src,
        .weights = f.weights,
        .dst = new_tensor(KILNN_F32, ref_matmul_shape(shapes.src, shapes.weights), DENSE)};
    cursor c = first_of(one_in(2) ? &args.src : &args.weights);
    for (int64_t skipped = random_int(0, c.count - 1); skipped > 0; skipped--)
        advance(&c);
    store(&c, one_in(2) ? NAN : INFINITY);
    check_matmul_args(&args, maybe_packed(&f, one_in(2)), false);
}

static void nan_and_infinity_stay_in_their_row_or_column(void) {
    for_each_seed(100, special_value_problem);
}

static const kilnn_tensor *ones(kilnn_type type, kilnn_list shape) {
    const kilnn_tensor *tensor = kept(new_tensor(type, shape, DENSE));
    fill(tensor, 1);
    return tensor;
}

static void unsupported_types_and_scales_are_named(void) {
    const kilnn_matmul_args good = {.src = *ones(KILNN_U8, KILNN_LIST(4, 6)),
                                    .weights = *ones(KILNN_S8, KILNN_LIST(6, 8)),
                                    .dst = new_tensor(KILNN_S32, KILNN_LIST(4, 8), DENSE)};
    const snapshot before = take_snapshot(&good.dst);
    kilnn_matmul_args args = good;
    kilnn_tensor packed;
    args.weights.type = KILNN_S4;
    assert_unsupported(kilnn_matmul(&args), "src is u8 and weights are s4", "any two of s8 and u8",
                       "s16 and s16", "f16 src with s8, u8, s4 or u4 weights");
    assert_unsupported(kilnn_matmul_packed_layout(&args, &packed), "src is u8 and weights are s4");
    args = good;
    args.weights.scale = ones(KILNN_F32, KILNN_LIST(2, 8));
    assert_unsupported(kilnn_matmul(&args), "weights.scale", "(2,8)", "not summed over");
    args = good;
    args.src.scale = ones(KILNN_F32, KILNN_LIST(2, 1));
    assert_unsupported(kilnn_matmul(&args), "src.scale", "(2,1)", "broadcast");
    args = good;
    args.src.zero_point = ones(KILNN_U8, KILNN_LIST(4, 1));
    assert_unsupported(kilnn_matmul(&args), "src.zero_point", "one element");
    args.src.zero_point = one_value(KILNN_S32, -1);
    assert_invalid(kilnn_matmul(&args), "src.zero_point holds -1", "u8");
    args = good;
    args.weights.zero_point = one_value(KILNN_S32, 128);
    assert_invalid(kilnn_matmul(&args), "weights.zero_point holds 128", "s8");
    args = good;
    args.weights = packed_matmul_weights(&(kilnn_matmul_args){.weights = good.weights});
    assert_invalid(kilnn_matmul(&args), "packed for another type of src than u8");
    assert_matches(&before, "a refused call");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(random_floats),
        TEST(random_scaled_integers),
        TEST(integer_sums_are_exact),
        TEST(random_quantised_weights),
        TEST(sums_of_extreme_values_are_exact),
        TEST(large_problems),
        TEST(packed_weights_unpack_exactly),
        TEST(a_row_gives_the_same_bits_alone),
        TEST(a_bf16_sum_is_kept_in_f32),
        TEST(nan_and_infinity_stay_in_their_row_or_column),
        TEST(unsupported_types_and_scales_are_named),
    };
    return RUN_KERNEL_TESTS(tests);
}
