// A convolution prefetches the memory of its next tile. A wrong address would only cost time.
#include "kilnn/conv.h"
#include "ops/conv/sliding.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define WIDTH 16

// A 1x1 layer whose dst is about this many times the second cache.
static kilnn_conv_args layer(int64_t in, int64_t out, double caches) {
    assert_int_equal(kn_start("test"), KILNN_OK);
    const int64_t height = (int64_t)(caches * (double)kn_process.cpu.l2_bytes) / (WIDTH * out * 4);
    return (kilnn_conv_args){
        .src = kilnn_channels_last(NULL, KILNN_F32, KILNN_LIST(1, in, height, WIDTH)),
        .weights = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(out, in, 1, 1)),
        .dst = kilnn_channels_last(NULL, KILNN_F32, KILNN_LIST(1, out, height, WIDTH))};
}

static kn_sliding_plan *plan_of(const kilnn_conv_args *args) {
    kilnn_plan *plan;
    assert_int_equal(kilnn_conv_plan(args, &plan), KILNN_OK);
    assert_string_equal(kilnn_plan_kernel(plan), "direct");
    return (kn_sliding_plan *)plan;
}

static int64_t bytes_of(const kilnn_tensor *tensor) {
    return kn_element_count(tensor) * 4;
}

static void assert_fetches(kilnn_conv_args args, bool src, bool dst) {
    kn_sliding_plan *plan = plan_of(&args);
    assert_int_equal(plan->prefetched_spans[KN_SLOT_SRC], src ? bytes_of(&args.src) : 0);
    assert_int_equal(plan->prefetched_spans[KN_SLOT_DST], dst ? bytes_of(&args.dst) : 0);
    kilnn_plan_destroy(&plan->base);
}

static void only_what_outgrows_the_cache_is_fetched(void **state) {
    (void)state;
    assert_fetches(layer(32, 32, 0.4), false, false);
    assert_fetches(layer(32, 32, 1), true, false);
    assert_fetches(layer(16, 256, 3), false, false);
    assert_fetches(layer(16, 256, 5), false, true);
}

static void few_products_fetch_one_tensor(void **state) {
    (void)state;
    assert_fetches(layer(32, 32, 8), true, false);
    assert_fetches(layer(16, 128, 8), false, true);
}

static void rows_that_are_reversed_or_far_apart_are_not_fetched(void **state) {
    (void)state;
    kilnn_conv_args args = layer(32, 32, 2);
    args.src.strides[2] *= -1;
    assert_fetches(args, false, false);
    args.src.strides[2] *= -8;
    assert_fetches(args, false, false);
}

// Two products, each on half of the tile, take a stream each: first dst, and then src.
static void check_products(const kn_sliding_work *work) {
    const kn_panel panel = {.columns = work->plan->geometry.out_channels};
    for (int half = 0; half < 2; half++) {
        const struct kn_stretch *expected = &work->ahead[half ? KN_SLOT_SRC : KN_SLOT_DST];
        kn_product product = {0};
        kn_prefetch_ahead(&product, work, &panel, 0.5 * half, 0.5);
        assert_true(product.prefetch == expected->data || !expected->bytes);
        assert_int_equal(product.prefetch_bytes, expected->bytes);
    }
}

static void each_tile_fetches_the_pixels_after_its_own(void **state) {
    (void)state;
    const kilnn_conv_args args = layer(32, 32, 4.5);
    const int64_t total = bytes_of(&args.dst), pixel = args.dst.shape[1] * 4;
    kn_sliding_plan *plan = plan_of(&args);
    kn_plan_lookahead(plan, true);
    void *data[] = {malloc((size_t)total), malloc((size_t)total)};
    const kn_run run = {.data = data};
    kn_sliding_work work = {.plan = plan, .run = &run};
    assert_true(kn_tiling_count(&plan->tiling) > 1);
    for (int64_t tile = 0; tile < kn_tiling_count(&plan->tiling); tile++) {
        kn_tiling_box(&plan->tiling, tile, &work.box);
        kn_find_source(&work);
        kn_look_ahead(&work);
        const int64_t own = kn_volume(KN_PLACE_AXES, work.box.size) * pixel;
        const int64_t end = kn_place_offset(work.box.start, plan->geometry.dst_strides) * 4 + own;
        for (int slot = KN_SLOT_SRC; slot <= KN_SLOT_DST; slot++) {
            assert_ptr_equal(work.ahead[slot].data, (char *)data[slot] + end);
            assert_int_equal(work.ahead[slot].bytes, kn_min(own, total - end));
        }
        check_products(&work);
    }
    free(data[0]);
    free(data[1]);
    kilnn_plan_destroy(&plan->base);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_outgrows_the_cache_is_fetched),
        cmocka_unit_test(few_products_fetch_one_tensor),
        cmocka_unit_test(rows_that_are_reversed_or_far_apart_are_not_fetched),
        cmocka_unit_test(each_tile_fetches_the_pixels_after_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
