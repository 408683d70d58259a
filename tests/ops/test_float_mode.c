// Denormal numbers, and the caller's floating-point mode.
#include <fenv.h>
#include <float.h>

#include "support/conv_problem.h"
#include "support/matmul_problem.h"
#include "support/pool_problem.h"
#include "support/testing.h"

static bool keeps_denormals(void) {
    volatile float smallest_normal = FLT_MIN;
    volatile float half = smallest_normal / 2;
    return half * 2 == smallest_normal;
}

static void assert_every_thread_keeps_denormals(void) {
    int flushing = 0;
#ifdef _OPENMP
#pragma omp parallel num_threads(3) reduction(+ : flushing)
#endif
    flushing += !keeps_denormals();
    assert_int_equal(flushing, 0);
}

DEFINE_RUN(conv)
DEFINE_RUN(matmul)

// Flushed or not, no result may exceed `bound`.
static void assert_tiny(const kilnn_tensor *dst, double bound) {
    ref_array zeros = ref_zeros(shape_of(dst));
    set_errors(&zeros, bound);
    assert_close(dst, &zeros);
}

static void conv_treats_denormals_alike_on_every_thread(void) {
    for (int64_t kernel = 1; kernel <= 3; kernel += 2) {
        kilnn_conv_args args = make_conv(&(conv_problem){.batch = 2,
                                                         .in = 64,
                                                         .out = 64,
                                                         .size = KILNN_LIST(24, 24),
                                                         .kernel = KILNN_LIST(kernel, kernel),
                                                         .src = CHANNELS_LAST,
                                                         .dst = CHANNELS_LAST});
        fill_uniform(kernel == 1 ? &args.src : &args.weights, -1e-39, 1e-39);
        run_conv(&args, &args.dst, 1);
        assert_tiny(&args.dst, 64 * 9 * 1e-39);
        assert_every_thread_keeps_denormals();
    }
}

static void matmul_treats_denormals_alike_on_every_thread(void) {
    kilnn_matmul_args args = make_matmul(&(matmul_problem){.src_shape = KILNN_LIST(200, 100),
                                                           .weights_shape = KILNN_LIST(100, 200)});
    fill_uniform(&args.weights, -1e-39, 1e-39);
    run_matmul(&args, &args.dst, 1);
    assert_tiny(&args.dst, 100 * 1e-39);
    assert_every_thread_keeps_denormals();
}

static void pooling_keeps_denormals(void) {
    for (int i = 0; i < 4; i++) {
        layout order = i % 2 ? DENSE : CHANNELS_LAST;
        kilnn_pool_args args = {.kind = i / 2 ? KILNN_POOL_MAX : KILNN_POOL_AVERAGE,
                                .src = new_tensor(KILNN_F32, KILNN_LIST(1, 20, 4, 40), order),
                                .kernel = KILNN_LIST(2, 2)};
        args.dst = new_pool_dst(&args, order);
        fill(&args.src, 0x1p-140);
        assert_ok(kilnn_pool(&args));
        for (cursor c = first_of(&args.dst); c.index < c.count; advance(&c))
            assert_true(load(&c) == 0x1p-140);
    }
}

static void the_rounding_mode_is_left_as_it_was(void) {
    kilnn_matmul_args args = make_matmul(
        &(matmul_problem){.src_shape = KILNN_LIST(9, 9), .weights_shape = KILNN_LIST(9, 9)});
    volatile float one = 1, tiny = 1e-20F;
    assert_int_equal(fesetround(FE_UPWARD), 0);
    kilnn_status status = kilnn_matmul(&args);
    volatile float sum = one + tiny;
    assert_int_equal(fesetround(FE_TONEAREST), 0);
    assert_ok(status);
    assert_true(sum > 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(conv_treats_denormals_alike_on_every_thread),
        TEST(matmul_treats_denormals_alike_on_every_thread),
        TEST(pooling_keeps_denormals),
        TEST(the_rounding_mode_is_left_as_it_was),
    };
    return RUN_KERNEL_TESTS(tests);
}
