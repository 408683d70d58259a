// Packed weights: they unpack exactly, suit other sizes, and fix the bits of each image and row.
#include "support/conv_problem.h"
#include "support/matmul_problem.h"
#include "support/testing.h"

// A problem for one of the methods.
static conv_problem random_conv(void) {
    conv_problem p = {.batch = 3,
                      .in = random_int(1, 20),
                      .size = KILNN_LIST(6, 7),
                      .kernel = KILNN_LIST(3, 3),
                      .padding = KILNN_LIST(1, 1),
                      .bias = true,
                      .src = CHANNELS_LAST,
                      .weights = ANY_INPUT,
                      .dst = CHANNELS_LAST};
    p.out = random_int(8, 80);
    switch (random_int(0, 5)) {
    case 0:
        p.in = random_int(32, 40);
        p.out = random_int(32, 40);
        p.size = KILNN_LIST(13, 15);
        break;
    case 1:
        p.in = p.groups = p.out;
        break;
    case 2:
        p.out = random_int(1, 3);
        p.size = KILNN_LIST(9, 50);
        p.src = p.dst = DENSE;
        break;
    case 3:
        p.out = one_in(2) ? 2 : p.out;
        p.transposed = true;
        p.stride = KILNN_LIST(2, 2);
        break;
    default:
        p.groups = random_int(1, 2);
        p.in *= p.groups;
        p.out *= p.groups;
        p.kernel = random_list(2, 1, 4);
    }
    return p;
}

static void assert_unpacks_exactly(const kilnn_tensor *plain, kilnn_tensor packed) {
    note_tensor("weights", plain);
    assert_int_not_equal(packed.packing, 0);
    assert_list_equal(shape_of(&packed), shape_of(plain));
    kilnn_tensor unpacked = new_tensor(KILNN_F32, shape_of(plain), ANY_OUTPUT);
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){.src = packed, .dst = unpacked}));
    assert_same_bits(&unpacked, plain);
    assert_gaps_untouched(&unpacked);
}

static void conv_round_trip(void) {
    conv_problem p = random_conv();
    kilnn_conv_args args = make_conv(&p);
    if (one_in(2))
        fill_bits(&args.weights);
    assert_unpacks_exactly(&args.weights, packed_conv_weights(&args));
}

static void conv_weights_unpack_exactly(void) {
    for_each_seed(120, conv_round_trip);
}

static void matmul_round_trip(void) {
    kilnn_list shape = random_list((int)random_int(1, 2), 1, 150);
    if (one_in(3))
        shape = KILNN_LIST(2, 3, shape.values[0], random_int(1, 70));
    kilnn_matmul_args args = {.weights = new_tensor(KILNN_F32, shape, ANY_INPUT)};
    fill_bits(&args.weights);
    assert_unpacks_exactly(&args.weights, packed_matmul_weights(&args));
}

static void matmul_weights_unpack_exactly(void) {
    for_each_seed(100, matmul_round_trip);
}

static void the_packed_form_depends_on_shapes_alone(void) {
    conv_problem p = random_conv();
    kilnn_conv_args args = make_conv(&p);
    kilnn_tensor with_data, without;
    assert_ok(kilnn_conv_packed_layout(&args, &with_data));
    args.src.data = args.weights.data = NULL;
    args.bias = args.dst = (kilnn_tensor){0};
    assert_ok(kilnn_conv_packed_layout(&args, &without));
    assert_int_equal(with_data.packing, without.packing);
}

static void other_size_problem(void) {
    conv_problem p = random_conv();
    kilnn_conv_args hint = make_conv(&p);
    p.batch = random_int(1, 2);
    p.size = random_list(2, 2, one_in(2) ? 4 : 20);
    p.src = ANY_INPUT;
    p.dst = ANY_OUTPUT;
    kilnn_conv_args args = make_conv(&p);
    args.weights = hint.weights;
    check_conv_args(&args, packed_conv_weights(&hint), false);
}

static void other_sizes_and_layouts_stay_right(void) {
    for_each_seed(60, other_size_problem);
}

static kilnn_tensor entry(const kilnn_tensor *tensor, int64_t index) {
    kilnn_tensor view;
    assert_ok(kilnn_slice(tensor, 0, index, index + 1, 1, &view));
    return view;
}

static void image_problem(void) {
    conv_problem p = random_conv();
    kilnn_conv_args batch = make_conv(&p);
    if (one_in(3))
        *f32_at(&batch.src, KILNN_LIST(1, 0, 2, 2)) = 1e7F;
    batch.weights = packed_conv_weights(&batch);
    note_tensor("src", &batch.src);
    note_tensor("weights", &batch.weights);
    kilnn_plan *plan;
    assert_ok(kilnn_conv_plan(&batch, &plan));
    note_method(plan);
    assert_ok(kilnn_plan_run(plan, NULL));
    kilnn_plan_destroy(plan);
    for (int64_t image = 0; image < p.batch; image++) {
        kilnn_conv_args alone = batch;
        kilnn_tensor expected = entry(&batch.dst, image);
        alone.src = entry(&batch.src, image);
        alone.dst = new_tensor(KILNN_F32, shape_of(&expected), p.dst);
        assert_ok(kilnn_conv(&alone));
        assert_same_bits(&alone.dst, &expected);
    }
}

static void an_image_has_the_same_bits_alone_as_in_a_batch(void) {
    for_each_seed(60, image_problem);
}

static void row_problem(void) {
    int64_t m = random_int(2, 30), k = random_int(1, one_in(4) ? 2500 : 100);
    int64_t n = one_in(4) ? 1 : random_int(2, 140);
    kilnn_matmul_args all = make_matmul(
        &(matmul_problem){.src_shape = KILNN_LIST(m, k), .weights_shape = KILNN_LIST(k, n)});
    all.bias = random_f32(KILNN_LIST(n), DENSE, false);
    all.post = KILNN_POST(kilnn_post_gelu());
    all.weights = packed_matmul_weights(&all);
    note_list("mkn", KILNN_LIST(m, k, n));
    assert_ok(kilnn_matmul(&all));
    kilnn_matmul_args alone = all;
    alone.dst = new_tensor(KILNN_F32, KILNN_LIST(1, n), DENSE);
    for (int64_t row = 0; row < m; row++) {
        kilnn_tensor expected = entry(&all.dst, row);
        alone.src = entry(&all.src, row);
        assert_ok(kilnn_matmul(&alone));
        assert_same_bits(&alone.dst, &expected);
    }
}

static void a_row_has_the_same_bits_alone_as_among_others(void) {
    for_each_seed(40, row_problem);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(conv_weights_unpack_exactly),
        TEST(matmul_weights_unpack_exactly),
        TEST(the_packed_form_depends_on_shapes_alone),
        TEST(other_sizes_and_layouts_stay_right),
        TEST(an_image_has_the_same_bits_alone_as_in_a_batch),
        TEST(a_row_has_the_same_bits_alone_as_among_others),
    };
    return RUN_KERNEL_TESTS(tests);
}
