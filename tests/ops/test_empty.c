// Every operation takes an empty batch, whose data is null.
#include "support/testing.h"

#define EMPTY(type, ...) kilnn_dense(NULL, KILNN_##type, KILNN_LIST(0, __VA_ARGS__))
#define SUCCEEDS(name, ...) assert_ok(kilnn_##name(&(kilnn_##name##_args){__VA_ARGS__}))

#define IMAGES EMPTY(F32, 3, 224, 224)
#define HALVED EMPTY(F32, 3, 112, 112)
#define ROWS EMPTY(F32, 4)
#define PLACES EMPTY(S64, 4)

static kilnn_tensor given(kilnn_list shape) {
    return random_f32(shape, DENSE, false);
}

static kilnn_tensor unwritten(kilnn_list shape) {
    return new_tensor(KILNN_F32, shape, DENSE);
}

static void assert_zeros(const kilnn_tensor *tensor) {
    const ref_array zeros = ref_zeros(shape_of(tensor));
    assert_close(tensor, &zeros);
}

static void windows_give_empty_results(void) {
    const kilnn_tensor w = given(KILNN_LIST(3, 3, 2, 2));
    const kilnn_list twos = KILNN_LIST(2, 2);
    const kilnn_lrn_window window = {.size = 3, .alpha = 1, .beta = 1, .k = 1};
    SUCCEEDS(conv, .src = IMAGES, .weights = w, .dst = HALVED, .stride = twos);
    SUCCEEDS(conv, .src = HALVED, .weights = w, .dst = IMAGES, .stride = twos, .transposed = true);
    SUCCEEDS(conv_backward_src, HALVED, w, IMAGES, .stride = twos);
    SUCCEEDS(pool, KILNN_POOL_MAX, IMAGES, HALVED, .kernel = twos);
    SUCCEEDS(pool_backward, KILNN_POOL_AVERAGE, HALVED, .src_grad = IMAGES, .kernel = twos);
    SUCCEEDS(resample, KILNN_RESAMPLE_LINEAR, IMAGES, HALVED, .size = KILNN_LIST(112, 112));
    SUCCEEDS(resample_backward, KILNN_RESAMPLE_LINEAR, HALVED, .src_grad = IMAGES);
    SUCCEEDS(lrn, IMAGES, IMAGES, .window = window);
    SUCCEEDS(lrn_backward, IMAGES, IMAGES, IMAGES, .window = window);
    SUCCEEDS(roi_align, IMAGES, ROWS, kilnn_dense(NULL, KILNN_S64, KILNN_LIST(0)), HALVED,
             KILNN_LIST(112, 112), .scale = 1);
}

static void products_give_empty_results(void) {
    const kilnn_tensor w = given(KILNN_LIST(4, 4));
    const kilnn_tensor steps = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(5, 0, 4));
    const kilnn_rnn_weights layer = {.src = w, .state = w};
    SUCCEEDS(matmul, ROWS, w, .dst = ROWS);
    SUCCEEDS(linear, ROWS, w, .dst = ROWS);
    SUCCEEDS(attention, IMAGES, IMAGES, IMAGES, .dst = IMAGES);
    SUCCEEDS(rnn, {KILNN_RNN_TANH, .layers = 1, .weights = &layer}, steps, .dst = steps);
    assert_ok(kilnn_sgemm('N', 'N', 0, 4, 4, 1, NULL, 4, w.data, 4, 0, NULL, 4));
}

static void maps_and_norms_give_empty_results(void) {
    const kilnn_tensor row = given(KILNN_LIST(4)), terms[] = {ROWS, ROWS};
    SUCCEEDS(unary, KILNN_RELU, .src = IMAGES, .dst = IMAGES);
    SUCCEEDS(unary_backward, KILNN_RELU, .src = ROWS, .dst_grad = ROWS, .src_grad = ROWS);
    SUCCEEDS(binary, KILNN_ADD, ROWS, row, .dst = ROWS);
    SUCCEEDS(select, EMPTY(BOOL, 4), ROWS, row, ROWS);
    SUCCEEDS(weighted_sum, terms, 2, .dst = ROWS);
    SUCCEEDS(prelu, ROWS, row, ROWS);
    SUCCEEDS(softmax, ROWS, .dst = ROWS);
    SUCCEEDS(softmax_backward, ROWS, ROWS, .src_grad = ROWS);
    SUCCEEDS(reduce, KILNN_REDUCE_MAX, ROWS, EMPTY(F32, 1), KILNN_LIST(1), .keep_axes = true);
    for (kilnn_norm_kind kind = KILNN_NORM_BATCH; kind <= KILNN_NORM_RMS; kind++)
        SUCCEEDS(norm, kind, .groups = kind == KILNN_NORM_GROUP, .src = IMAGES, .dst = IMAGES);
}

static void rearranging_gives_empty_results(void) {
    const kilnn_tensor parts[] = {ROWS, ROWS}, none = kilnn_dense(NULL, KILNN_S64, KILNN_LIST(0));
    SUCCEEDS(reorder, IMAGES, EMPTY(BF16, 3, 224, 224));
    SUCCEEDS(fill, .dst = ROWS);
    SUCCEEDS(concat, parts, 2, EMPTY(F32, 8), 1);
    SUCCEEDS(pad, ROWS, EMPTY(F32, 6), .after = KILNN_LIST(0, 2));
    SUCCEEDS(shuffle, ROWS, ROWS, .groups = 2);
    SUCCEEDS(shuffle_backward, ROWS, ROWS, .groups = 2);
    SUCCEEDS(sequence_mask, ROWS, none, ROWS, .axis = 1);
    SUCCEEDS(gather, ROWS, none, ROWS, 0);
    SUCCEEDS(gather_elements, ROWS, PLACES, ROWS, 1);
    SUCCEEDS(gather_nd, ROWS, EMPTY(S64, 1), ROWS, 0);
    SUCCEEDS(scatter_elements, ROWS, PLACES, ROWS, ROWS, .axis = 1);
    SUCCEEDS(scatter_nd, ROWS, EMPTY(S64, 1), ROWS, .dst = ROWS);
    SUCCEEDS(top_k, ROWS, ROWS, PLACES, .k = 4);
    SUCCEEDS(cumsum, ROWS, .dst = ROWS);
    SUCCEEDS(triangle, ROWS, .dst = ROWS);
    SUCCEEDS(arange, .dst = none);
}

static void searches_find_nothing(void) {
    const kilnn_tensor count = new_tensor(KILNN_S64, KILNN_EMPTY_LIST, DENSE);
    SUCCEEDS(nonzero, ROWS, .count = count);
    assert_values(&count, 0);
    fill(&count, 1);
    SUCCEEDS(non_max_suppression, EMPTY(F32, 5, 4), EMPTY(F32, 2, 5), EMPTY(S64, 3), count,
             .most_per_class = 1);
    assert_values(&count, 0);
}

static void gradients_of_weights_are_zero(void) {
    const kilnn_tensor row = given(KILNN_LIST(4));
    const kilnn_tensor statistic = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(0));
    const kilnn_tensor grads[] = {unwritten(KILNN_LIST(3, 3, 2, 2)), unwritten(KILNN_LIST(3)),
                                  unwritten(KILNN_LIST(4, 4)),       unwritten(KILNN_LIST(4)),
                                  unwritten(KILNN_LIST(4)),          unwritten(KILNN_LIST(4)),
                                  unwritten(KILNN_LIST(4))};
    SUCCEEDS(conv_backward_weights, IMAGES, HALVED, grads[0], grads[1], .stride = KILNN_LIST(2, 2));
    SUCCEEDS(linear_backward, ROWS, .dst_grad = ROWS, .weights_grad = grads[2],
             .bias_grad = grads[3]);
    SUCCEEDS(prelu_backward, ROWS, row, ROWS, ROWS, grads[4]);
    SUCCEEDS(norm_backward, KILNN_NORM_LAYER, .src = ROWS, .dst_grad = ROWS, .scale = row,
             .mean = statistic, .variance = statistic, .src_grad = ROWS, .scale_grad = grads[5],
             .shift_grad = grads[6]);
    for (int i = 0; i < COUNT_OF(grads); i++)
        assert_zeros(&grads[i]);
}

static void a_sum_over_nothing_is_zero_and_a_maximum_an_error(void) {
    kilnn_reduce_args args = {KILNN_REDUCE_SUM, ROWS, unwritten(KILNN_LIST(4)),
                              .axes = KILNN_LIST(0)};
    assert_ok(kilnn_reduce(&args));
    assert_zeros(&args.dst);
    args.kind = KILNN_REDUCE_MAX;
    assert_invalid(kilnn_reduce(&args), "reduce", "(0,4)");
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(windows_give_empty_results),
                                       TEST(products_give_empty_results),
                                       TEST(maps_and_norms_give_empty_results),
                                       TEST(rearranging_gives_empty_results),
                                       TEST(searches_find_nothing),
                                       TEST(gradients_of_weights_are_zero),
                                       TEST(a_sum_over_nothing_is_zero_and_a_maximum_an_error)};
    return RUN_KERNEL_TESTS(tests);
}
