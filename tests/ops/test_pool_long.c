// Pooling along an axis so long that the plan's tables leave its middle out.
#include "reference/pool.h"
#include "support/pool_problem.h"
#include "support/testing.h"

static void long_problem(void) {
    const int axes = one_in(2) ? 1 : (int)random_int(2, 3), axis = (int)random_int(0, axes - 1);
    kilnn_pool_args args = {.kind = (kilnn_pool_kind)random_int(1, KILNN_POOL_AVERAGE_PADDED),
                            .kernel = random_list(axes, 1, 1),
                            .stride = random_list(axes, 1, 1),
                            .dilation = random_list(axes, 1, 1),
                            .padding = random_list(2 * axes, 0, 0),
                            .round_up = one_in(3)};
    args.kernel.values[axis] = random_int(1, axes == 1 && one_in(6) ? 20 : 4);
    args.stride.values[axis] = random_int(1, 3);
    args.dilation.values[axis] = one_in(4) ? 2 : 1;
    args.padding.values[axis] = random_int(0, 4);
    args.padding.values[axes + axis] = random_int(0, 4);
    const bool is_deep = axes == 1 && one_in(5);
    kilnn_list shape = KILNN_LIST(1, is_deep ? 16 : random_int(1, 2));
    for (int i = 0; i < axes; i++)
        shape = ref_append(shape, i == axis ? random_int(16600, 19000) * args.stride.values[i]
                                            : random_int(1, 2));
    const layout order = is_deep || one_in(3) ? CHANNELS_LAST : one_in(2) ? DENSE : ANY_OUTPUT;
    args.src = one_in(2) ? random_f32(shape, order, false) : random_narrow_image(shape, order);
    if (args.kind != KILNN_POOL_MAX && one_in(2)) {
        check_pool_and_gradient(&args, order, order);
        return;
    }
    args.dst = random_dst_for(&args.src, ref_pool_shape(&args, shape), order);
    if (one_in(4))
        args.post = random_tail(&args.dst);
    check_pool(&args);
}

static void long_axes(void) {
    for_each_seed(24, long_problem);
}

static void huge_window_problem(void) {
    const kilnn_list shape = KILNN_LIST(1, random_int(1, 3), 190, random_int(180, 190));
    kilnn_pool_args args = {.kind = one_in(2) ? KILNN_POOL_MAX : KILNN_POOL_AVERAGE,
                            .src = random_coded(one_in(2) ? KILNN_U8 : KILNN_S8, shape, ANY_INPUT),
                            .global = true};
    args.dst = random_dst_for(&args.src, ref_pool_shape(&args, shape), ANY_OUTPUT);
    check_pool(&args);
}

static void huge_windows_of_bytes(void) {
    for_each_seed(12, huge_window_problem);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(long_axes), TEST(huge_windows_of_bytes)};
    return RUN_KERNEL_TESTS(tests);
}
