// Axes that are empty, or far longer than any memory, beside ordinary ones.
#include "support/testing.h"

#define LONG (INT64_C(1) << 40)
#define DESCRIBED(...) kilnn_dense(NULL, KILNN_F32, KILNN_LIST(__VA_ARGS__))

static kilnn_roi_align_args regions_of(kilnn_tensor src, int64_t count, int64_t bins) {
    kilnn_roi_align_args args = {.src = src, .size = KILNN_LIST(1, bins), .scale = 1};
    args.regions = random_f32(KILNN_LIST(count, 4), DENSE, false);
    args.images = new_tensor(KILNN_S64, KILNN_LIST(count), DENSE);
    fill(&args.images, 0);
    args.dst = new_tensor(KILNN_F32, KILNN_LIST(count, src.shape[1], 1, bins), DENSE);
    return args;
}

static void an_empty_result_needs_no_scratch_space(void) {
    const kilnn_roi_align_args args =
        regions_of(random_f32(KILNN_LIST(1, 64, 2, 2), DENSE, false), 0, LONG);
    kilnn_plan *plan;
    assert_ok(kilnn_roi_align_plan(&args, &plan));
    assert_int_equal(kilnn_plan_scratch_bytes(plan, 4), 0);
    assert_ok(kilnn_plan_run(plan, NULL));
    kilnn_plan_destroy(plan);
}

static void regions_of_an_empty_image_are_zero_however_wide_it_is(void) {
    const kilnn_roi_align_args args = regions_of(DESCRIBED(1, 3, 0, 64 * LONG), 2, 2);
    assert_ok(kilnn_roi_align(&args));
    const ref_array zeros = ref_zeros(shape_of(&args.dst));
    assert_close(&args.dst, &zeros);
}

// UBSan would see the overflow.
static void work_can_be_cut_into_billions_of_tiles(void) {
    const kilnn_conv_backward_weights_args args = {.src = DESCRIBED(1, 3, LONG + 1, 5),
                                                   .dst_grad = DESCRIBED(1, 2, LONG, 4),
                                                   .weights_grad = DESCRIBED(2, 3, 2, 2)};
    kilnn_plan *plan;
    assert_ok(kilnn_conv_backward_weights_plan(&args, &plan));
    assert_true(kilnn_plan_scratch_bytes(plan, 1) < 64 << 20);
    kilnn_plan_destroy(plan);
}

static void tables_past_the_limit_are_refused(void) {
    const kilnn_tensor small = DESCRIBED(1, 1, 4), large = DESCRIBED(1, 1, INT64_C(1) << 31);
    const kilnn_resample_backward_args resample = {KILNN_RESAMPLE_LINEAR, small, .src_grad = large};
    assert_invalid(kilnn_resample_backward(&resample), "(1,1,2147483648)", "2147483647");
    const kilnn_pool_backward_args pool = {KILNN_POOL_AVERAGE, small, .src_grad = large,
                                           .output_size = KILNN_LIST(4)};
    assert_invalid(kilnn_pool_backward(&pool), "(1,1,2147483648)", "2147483647");
}

static void empty_weights_may_have_an_empty_scale(void) {
    kilnn_rnn_weights layer = {.src = new_tensor(KILNN_S8, KILNN_LIST(4, 0), DENSE),
                               .state = random_coded(KILNN_S8, KILNN_LIST(4, 4), DENSE),
                               .src_bias = random_f32(KILNN_LIST(4), DENSE, false)};
    layer.state.zero_point = NULL;
    kilnn_rnn_args args = {{KILNN_RNN_TANH, .layers = 1, .weights = &layer},
                           .src = new_coded(KILNN_U8, KILNN_LIST(2, 3, 0), DENSE, 1)};
    const kilnn_tensor expected = args.dst = new_tensor(KILNN_F32, KILNN_LIST(2, 3, 4), DENSE);
    assert_ok(kilnn_rnn(&args));
    layer.src.scale = kept(DESCRIBED(4, 0));
    args.dst = new_tensor(KILNN_F32, KILNN_LIST(2, 3, 4), DENSE);
    assert_ok(kilnn_rnn(&args));
    assert_same_bits(&args.dst, &expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(an_empty_result_needs_no_scratch_space),
                                       TEST(regions_of_an_empty_image_are_zero_however_wide_it_is),
                                       TEST(work_can_be_cut_into_billions_of_tiles),
                                       TEST(tables_past_the_limit_are_refused),
                                       TEST(empty_weights_may_have_an_empty_scale)};
    return RUN_KERNEL_TESTS(tests);
}
