// Fill and its scalars, and what the array operations refuse.
#include "support/testing.h"

DEFINE_RUN(fill)

static void random_fill(void) {
    static const int64_t largest[] = {1, 100000, 300, 20, 8};
    int rank = (int)random_int(0, 4);
    kilnn_type type = (kilnn_type)random_int(KILNN_F32, KILNN_BOOL);
    kilnn_fill_args args = {
        .dst = new_tensor(type, random_list(rank, 0, one_in(4) ? largest[rank] : 9), ANY_OUTPUT),
        .value.integer = random_int(0, type == KILNN_BOOL ? 1 : 127)};
    run_fill(&args, &args.dst, 1);
    for (cursor c = first_of(&args.dst); c.index < c.count; advance(&c))
        assert_true(load(&c) == (double)args.value.integer);
}

static void fill_of_random_layouts(void) {
    for_each_seed(400, random_fill);
}

static kilnn_status encode(kilnn_type type, double real, int64_t integer, uint64_t *bits) {
    *bits = 0;
    return kilnn_fill(
        &(kilnn_fill_args){kilnn_dense(bits, type, KILNN_EMPTY_LIST), {real, integer}});
}

static void scalars_are_exact_or_rounded_once(void) {
    static const struct {
        kilnn_type type;
        double real;
        int64_t integer;
        uint64_t bits;
    } cases[] = {
        {KILNN_S64, 0, INT64_MAX, 0x7fffffffffffffff},
        {KILNN_S64, -0x1p63, 0, 0x8000000000000000},
        {KILNN_S8, -128, 0, 0x80},
        {KILNN_U8, 0, 255, 0xff},
        {KILNN_BOOL, 0.5, 0, 1},
        {KILNN_F32, -0.0, 0, 0x80000000},
        {KILNN_F32, -1e300, 0, 0xff800000},
        {KILNN_F16, 65519, 0, 0x7bff},
        {KILNN_F16, 65520, 0, 0x7c00},
        {KILNN_F16, -1e300, 0, 0xfc00},
        {KILNN_F16, 0x1p-25, 0, 0},
        {KILNN_F16, 0x3p-25, 0, 2},
        {KILNN_F16, -0.0, 0, 0x8000},
        {KILNN_F16, NAN, 0, 0x7e00},
        {KILNN_BF16, -INFINITY, 0, 0xff80},
        {KILNN_BF16, 0x1.01p0, 0, 0x3f80},
        {KILNN_BF16, 0x1.0100000001p0, 0, 0x3f81},
        {KILNN_BF16, 0x1.ffp0, 0, 0x4000},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        uint64_t bits;
        assert_ok(encode(cases[i].type, cases[i].real, cases[i].integer, &bits));
        assert_int_equal(bits, cases[i].bits);
    }
}

static void scalars_that_do_not_fit_are_refused(void) {
    uint64_t bits;
    assert_invalid(encode(KILNN_U8, -1, 0, &bits), "fill", "value is -1", "u8", "255");
    assert_invalid(encode(KILNN_S32, 0, INT64_C(1) << 31, &bits), "2147483648", "s32");
    assert_invalid(encode(KILNN_S16, 0.5, 0, &bits), "0.5", "s16");
    assert_invalid(encode(KILNN_S64, 0x1p63, 0, &bits), "s64");
    assert_invalid(encode(KILNN_S64, NAN, 0, &bits), "nan");
    assert_invalid(encode(KILNN_F32, 1, 2, &bits), "real", "integer");
}

static kilnn_tensor floats(kilnn_list shape) {
    return new_tensor(KILNN_F32, shape, DENSE);
}

static void assert_unwritten(const kilnn_tensor *tensor) {
    assert_true(is_poison(span_of(tensor).start, span_of(tensor).bytes));
}

static void concat_refuses_misfits_and_overlaps(void) {
    kilnn_tensor src[] = {floats(KILNN_LIST(2, 3)), floats(KILNN_LIST(2, 4))};
    kilnn_concat_args args = {.src = src, .dst = floats(KILNN_LIST(2, 7))};
    assert_invalid(kilnn_concat(&args), "concat", "src_count is 0");
    args.src_count = 2;
    assert_invalid(kilnn_concat(&args), "src[1]", "(2,4)", "(2,3)", "axis 0");
    args.axis = 2;
    assert_invalid(kilnn_concat(&args), "axis is 2");
    args.axis = 1;
    src[1].type = KILNN_S4;
    assert_unsupported(kilnn_concat(&args), "src[1]", "s4", "f32");
    assert_ok(kilnn_slice(&args.dst, 1, 2, 6, 1, &src[1]));
    assert_invalid(kilnn_concat(&args), "dst overlaps src[1]", "slice");
    src[1] = kilnn_dense((float *)args.dst.data + 3, KILNN_F32, KILNN_LIST(2, 4));
    assert_invalid(kilnn_concat(&args), "dst overlaps src[1]");
    assert_unwritten(&args.dst);
}

static void concat_copies_a_slice_that_is_bound_elsewhere(void) {
    kilnn_tensor dst = f32_of(KILNN_LIST(3), (float[]){0, 2, 3}),
                 src[2] = {f32_of(KILNN_LIST(1), (float[]){1})};
    assert_ok(kilnn_slice(&dst, 0, 1, 3, 1, &src[1]));
    kilnn_plan *plan;
    assert_ok(kilnn_concat_plan(&(kilnn_concat_args){src, 2, dst, 0}, &plan));
    kilnn_binding moved = {"src[1]", (float[]){4, 5}};
    assert_ok(kilnn_plan_run(plan, &(kilnn_plan_run_args){.bindings = &moved, .binding_count = 1}));
    kilnn_plan_destroy(plan);
    assert_values(&dst, 1, 4, 5);
}

static void pad_refuses_impossible_amounts(void) {
    kilnn_pad_args args = {.src = floats(KILNN_LIST(2, 3)), .before = KILNN_LIST(1)};
    kilnn_list shape;
    assert_invalid(kilnn_pad_shape(&args, &shape), "pad", "before has 1 value", "2 axes");
    args.before = KILNN_LIST(0, -4);
    assert_invalid(kilnn_pad_shape(&args, &shape), "crop 4", "axis 1", "size 3");
    args.after = KILNN_LIST(0, INT64_MAX);
    assert_invalid(kilnn_pad_shape(&args, &shape), "after", "2^56");
    args.after = KILNN_LIST(0, 5);
    args.mode = KILNN_PAD_WRAP;
    assert_invalid(kilnn_pad_shape(&args, &shape), "axis 1", "no elements");
    args.mode = (kilnn_pad_mode)9;
    assert_invalid(kilnn_pad_shape(&args, &shape), "mode is 9");
}

static void gather_names_an_index_out_of_range(void) {
    int64_t indices[] = {0, -3, 2, 3};
    kilnn_gather_args args = {.src = floats(KILNN_LIST(3, 5)),
                              .indices = kilnn_dense(indices, KILNN_S64, KILNN_LIST(2, 2)),
                              .dst = floats(KILNN_LIST(2, 2, 5))};
    fill(&args.src, 1);
    assert_invalid(kilnn_gather(&args), "gather", "indices has 3 at (1,1)", "size 3");
    indices[1] = INT64_MIN;
    assert_invalid(kilnn_gather(&args), "-9223372036854775808 at (0,1)");
    args.src = floats(KILNN_LIST(0, 5));
    assert_invalid(kilnn_gather(&args), "has 0 at (0,0)", "size 0");
    args.indices.type = KILNN_F32;
    assert_unsupported(kilnn_gather(&args), "indices", "f32");
    assert_unwritten(&args.dst);
}

static void shuffle_needs_whole_groups(void) {
    kilnn_shuffle_args args = {floats(KILNN_LIST(2, 6)), floats(KILNN_LIST(2, 6)), KILNN_EMPTY_LIST,
                               4};
    assert_invalid(kilnn_shuffle(&args), "shuffle", "groups is 4", "6 channels");
    assert_invalid(kilnn_shuffle_backward(
                       &(kilnn_shuffle_backward_args){args.src, args.dst, KILNN_LIST(1), 0}),
                   "shuffle_backward", "groups is 0", "dst_grad");
    assert_invalid(kilnn_shuffle(&(kilnn_shuffle_args){args.src, args.src, KILNN_LIST(1), 2}),
                   "overlaps");
}

static void sequence_mask_names_a_bad_length(void) {
    int32_t lengths[] = {4, 5};
    kilnn_sequence_mask_args args = {.src = floats(KILNN_LIST(2, 4)),
                                     .lengths = kilnn_dense(lengths, KILNN_S32, KILNN_LIST(2)),
                                     .dst = floats(KILNN_LIST(2, 4))};
    fill(&args.src, 1);
    assert_invalid(kilnn_sequence_mask(&args), "sequence_mask", "batch_axis", "differ");
    args.axis = 1;
    assert_invalid(kilnn_sequence_mask(&args), "lengths has 5 at (1)", "size 4");
    lengths[1] = -1;
    assert_invalid(kilnn_sequence_mask(&args), "lengths has -1");
    args.lengths.shape[0] = 1;
    assert_invalid(kilnn_sequence_mask(&args), "lengths", "(1)", "(2)");
    assert_unwritten(&args.dst);
}

static void gather_reaches_past_32_bits(void) {
    const int64_t rows = (INT64_C(1) << 26) + 64;
    uint8_t *table = sparse_memory((size_t)rows * 64);
    table[rows * 64 - 1] = 7;
    kilnn_gather_args args = {.src = kilnn_dense(table, KILNN_U8, KILNN_LIST(rows, 64)),
                              .indices = kilnn_dense(&(int32_t){-1}, KILNN_S32, KILNN_EMPTY_LIST),
                              .dst = new_tensor(KILNN_U8, KILNN_LIST(64), DENSE)};
    assert_ok(kilnn_gather(&args));
    assert_memory_equal(args.dst.data, table + (rows - 1) * 64, 64);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(fill_of_random_layouts),
        TEST(scalars_are_exact_or_rounded_once),
        TEST(scalars_that_do_not_fit_are_refused),
        TEST(concat_refuses_misfits_and_overlaps),
        TEST(concat_copies_a_slice_that_is_bound_elsewhere),
        TEST(pad_refuses_impossible_amounts),
        TEST(gather_names_an_index_out_of_range),
        TEST(shuffle_needs_whole_groups),
        TEST(sequence_mask_names_a_bad_length),
        TEST(gather_reaches_past_32_bits),
    };
    return RUN_KERNEL_TESTS(tests);
}
