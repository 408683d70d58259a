// Resampling and its gradient, against the reference and against other libraries' conventions.
#include "reference/resample.h"
#include "support/codings.h"
#include "support/pool_problem.h"
#include "support/testing.h"

#include <string.h>

DEFINE_RUN(resample)
DEFINE_RUN(resample_backward)

static void add_dst(kilnn_resample_args *args, layout order) {
    kilnn_list shape = shape_of(&args->src), given;
    for (int i = 0; i < shape.count - 2; i++)
        shape.values[2 + i] = ref_value_or(
            args->size, i, (int64_t)((double)shape.values[2 + i] * args->grid.scales[i]));
    assert_ok(kilnn_resample_shape(args, &given));
    assert_list_equal(given, shape);
    args->dst = args->src.type == KILNN_F32 ? new_tensor(KILNN_F32, shape, order)
                                            : random_dst_for(&args->src, shape, order);
}

static void check_both_ways(const kilnn_resample_args *args, layout input, layout output) {
    const kilnn_resample_grid *grid = &args->grid;
    note("\n  kind=%d coordinates=%d rounding=%d scales=%g,%g,%g", (int)args->kind,
         (int)grid->coordinates, (int)grid->rounding, grid->scales[0], grid->scales[1],
         grid->scales[2]);
    note_tensor("src", &args->src);
    note_tensor("dst", &args->dst);
    ref_array from = values_of(&args->src), expected = ref_resample(args, &from);
    allow_for_decoding(&expected, &args->src);
    expect_tail(&expected, &args->post, &args->dst);
    run_resample(args, &args->dst, 1);
    assert_close(&args->dst, &expected);

    kilnn_resample_backward_args back = {
        args->kind, random_coded(gradient_type(&args->dst), shape_of(&args->dst), input),
        new_tensor(gradient_type(&args->src), shape_of(&args->src), output), *grid};
    note_tensor("dst_grad", &back.dst_grad);
    note_tensor("src_grad", &back.src_grad);
    from = values_of(&back.dst_grad);
    expected = ref_resample_backward(args, &from);
    run_resample_backward(&back, &back.src_grad, 1);
    assert_close(&back.src_grad, &expected);
}

static kilnn_resample_args random_resampling(int64_t channels, int64_t width, layout order) {
    const int axes = (int)random_int(1, 3);
    kilnn_resample_args args = {
        .kind = one_in(2) ? KILNN_RESAMPLE_NEAREST : KILNN_RESAMPLE_LINEAR,
        .size = random_list(axes, 1, axes == 3 ? 4 : 9),
        .grid = {.coordinates = (kilnn_coordinates)random_int(0, KILNN_ALIGN_CORNERS),
                 .rounding = (kilnn_rounding)random_int(0, KILNN_ROUND_CEIL)}};
    args.size.values[axes - 1] = random_int(1, width);
    kilnn_list shape = KILNN_LIST(random_int(1, one_in(6) ? 5 : 1), channels);
    for (int axis = 0; axis < axes; axis++)
        shape = ref_append(shape, random_int(1, axis < axes - 1 ? 5 : one_in(4) ? 3 : width));
    if (one_in(3)) {
        for (int axis = 0; axis < axes; axis++)
            args.grid.scales[axis] = (double)random_int(2, 9) / 4;
        args.size.count *= one_in(2);
    }
    args.src = random_f32(shape, order, false);
    return args;
}

static void random_problem(void) {
    const layout orders[] = {DENSE, CHANNELS_LAST, ANY_INPUT};
    const layout input = orders[random_int(0, 2)], output = input == ANY_INPUT ? ANY_OUTPUT : input;
    kilnn_resample_args args =
        one_in(2) ? random_resampling(random_int(1, 9), 70, input)
                  : random_resampling(random_int(1, one_in(4) ? 270 : 36), 7, input);
    add_dst(&args, output);
    if (one_in(3)) {
        args.post = random_tail(&args.dst);
    } else if (one_in(3)) {
        const kilnn_list at = ref_coordinates(shape_of(&args.src), random_int(0, INT32_MAX));
        *f32_at(&args.src, at) = one_in(2) ? NAN : INFINITY;
    }
    check_both_ways(&args, input, output);
}

static void random_problems(void) {
    for_each_seed(600, random_problem);
    assert_reached("taps_channels");
    assert_reached("taps_picks");
    assert_reached("taps_runs");
}

static void typed_problem(void) {
    const layout orders[] = {DENSE, CHANNELS_LAST, CHANNELS_LAST, ANY_INPUT};
    const layout input = orders[random_int(0, 3)], output = input == ANY_INPUT ? ANY_OUTPUT : input;
    const bool is_wide = one_in(3);
    const int64_t width = !is_wide ? 9 : one_in(8) ? 2000 : 70;
    kilnn_resample_args args =
        random_resampling(is_wide ? random_int(1, 9) : random_narrow_channels(), width, input);
    args.src = random_narrow_image(shape_of(&args.src), input);
    add_dst(&args, output);
    if (one_in(5) && args.src.type != KILNN_S32)
        args.post = random_tail(&args.dst);
    check_both_ways(&args, input, output);
}

static void random_types(void) {
    for_each_seed(400, typed_problem);
    assert_reached("taps_narrow");
    assert_reached("taps_picks");
}

static void nearest_keeps_every_bit_of_s32(void) {
    kilnn_resample_args args = {.kind = KILNN_RESAMPLE_NEAREST,
                                .src = new_tensor(KILNN_S32, KILNN_LIST(2, 3, 9), DENSE),
                                .dst = new_tensor(KILNN_S32, KILNN_LIST(2, 3, 9), CHANNELS_LAST),
                                .size = KILNN_LIST(9)};
    fill_bits(&args.src);
    assert_ok(kilnn_resample(&args));
    assert_same_bits(&args.dst, &args.src);
}

static void extreme_factors_and_empty_tensors(void) {
    const int64_t cases[][5] = {{3, 2, 1500, 3, 2600}, {3, 1, 2, 2, 3000}, {17, 2, 2, 150, 9},
                                {2, 3, 2000, 1, 5},    {0, 2, 2, 3, 3},    {3, 2, 2, 0, 3}};
    for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
        const int64_t *c = cases[i / 2];
        const layout order = i % 2 ? DENSE : CHANNELS_LAST;
        kilnn_resample_args args = {.kind = KILNN_RESAMPLE_LINEAR,
                                    .src =
                                        random_f32(KILNN_LIST(1, c[0], c[1], c[2]), order, false),
                                    .size = KILNN_LIST(c[3], c[4])};
        add_dst(&args, order);
        check_both_ways(&args, order, order);
        end_problem();
    }
}

// Resamples 0, 1, 2, ..., so that the results are the positions.
static kilnn_tensor positions(kilnn_resample_kind kind, int64_t in, int64_t out,
                              kilnn_resample_grid grid) {
    kilnn_resample_args args = {.kind = kind,
                                .src = new_tensor(KILNN_F32, KILNN_LIST(1, 1, in), DENSE),
                                .size = KILNN_LIST(out),
                                .grid = grid};
    for (cursor c = first_of(&args.src); c.index < c.count; advance(&c))
        store(&c, (double)c.index);
    add_dst(&args, DENSE);
    assert_ok(kilnn_resample(&args));
    return args.dst;
}

static void positions_worked_out_by_hand(void) {
    typedef kilnn_resample_grid grid;
    kilnn_tensor x = positions(KILNN_RESAMPLE_LINEAR, 2, 4, (grid){0});
    assert_values(&x, 0, 0.25, 0.75, 1);
    x = positions(KILNN_RESAMPLE_LINEAR, 3, 5, (grid){.coordinates = KILNN_ALIGN_CORNERS});
    assert_values(&x, 0, 0.5, 1, 1.5, 2);
    x = positions(KILNN_RESAMPLE_LINEAR, 5, 2, (grid){.scales = {0.5}});
    assert_values(&x, 0.5, 2.5);
    x = positions(KILNN_RESAMPLE_NEAREST, 4, 2, (grid){0});
    assert_values(&x, 1, 3);
    x = positions(KILNN_RESAMPLE_NEAREST, 4, 2, (grid){.rounding = KILNN_ROUND_HALF_DOWN});
    assert_values(&x, 0, 2);
}

// 41 * 2 / 82 is 1, but 41 times the f32 nearest to 2 / 82 is just below it.
static void single_precision_moves_a_tie(void) {
    for (int single = 0; single < 2; single++) {
        kilnn_resample_grid grid = {{0}, KILNN_ASYMMETRIC, KILNN_ROUND_FLOOR, single};
        kilnn_tensor x = positions(KILNN_RESAMPLE_NEAREST, 2, 82, grid);
        assert_true(*f32_at(&x, KILNN_LIST(0, 0, 41)) == (single ? 0 : 1));
    }
}

static void nearest_keeps_zeros_and_denormals(void) {
    const float values[] = {-0.0F, 0.0F, 0x1p-140F};
    kilnn_resample_args args = {.kind = KILNN_RESAMPLE_NEAREST,
                                .src = f32_of(KILNN_LIST(1, 1, 3), values),
                                .size = KILNN_LIST(3)};
    add_dst(&args, DENSE);
    assert_ok(kilnn_resample(&args));
    assert_same_bits(&args.dst, &args.src);
}

static void finite_difference_problem(void) {
    kilnn_resample_args args = random_resampling(2, 6, DENSE);
    add_dst(&args, DENSE);
    fill_uniform(&args.dst, -1, 1);
    ref_array src = values_of(&args.src), gradient = values_of(&args.dst);
    ref_array before = ref_resample(&args, &src), exact = ref_resample_backward(&args, &gradient);
    int64_t at = random_int(0, src.count - 1);
    src.values[at] += 1;
    ref_array after = ref_resample(&args, &src);
    double slope = 0;
    for (int64_t i = 0; i < after.count; i++)
        slope += (after.values[i] - before.values[i]) * gradient.values[i];
    assert_true(fabs(slope - exact.values[at]) < 1e-9);
}

static void the_reference_agrees_with_finite_differences(void) {
    for_each_seed(100, finite_difference_problem);
}

static void bad_arguments(void) {
    kilnn_resample_args good = {.kind = KILNN_RESAMPLE_LINEAR,
                                .src = random_f32(KILNN_LIST(1, 2, 3, 4), DENSE, false),
                                .grid.scales = {2, 2}};
    add_dst(&good, DENSE);
    snapshot untouched = take_snapshot(&good.dst);
    assert_refuses(kilnn_resample, good, a.kind = (kilnn_resample_kind)0, "resample", "kind");
    assert_refuses(kilnn_resample, good, a.grid.coordinates = (kilnn_coordinates)7, "coordinates",
                   "7");
    assert_refuses(kilnn_resample, good, a.grid.rounding = (kilnn_rounding)4, "rounding", "4");
    assert_refuses(kilnn_resample, good, a.grid.scales[1] = 0, "size", "scales[1]");
    assert_refuses(kilnn_resample, good, a.grid.scales[1] = NAN, "scales[1]", "nan");
    assert_refuses(kilnn_resample, good, a.grid.scales[0] = -2, "scales[0]", "-2");
    assert_refuses(kilnn_resample, good, a.grid.scales[0] = 1e9, "scales[0]", "limit");
    assert_refuses(kilnn_resample, good, a.grid.scales[2] = 2, "scales[2]", "2 spatial axes");
    assert_refuses(kilnn_resample, good, a.size = KILNN_LIST(6), "size", "1 value",
                   "2 spatial axes");
    assert_refuses(kilnn_resample, good, a.size = KILNN_LIST(6, 7), "dst", "(1,2,6,7)");
    assert_refuses(kilnn_resample, good, a.src.data = a.dst.data, "overlaps");
    assert_matches(&untouched, "a refused call");
    kilnn_resample_backward_args back = {good.kind, good.dst, good.src, good.grid};
    assert_refuses(kilnn_resample_backward, back, a.dst_grad.shape[1] = 1, "dst_grad", "(1,2,6,8)");
    assert_refuses(kilnn_resample_backward, back, a.dst_grad.rank = 3, "dst_grad", "src_grad");
    assert_refuses(kilnn_resample_backward, back, a.src_grad.shape[2] = 0, "src_grad", "empty");
}

// dst is a slice, from channel `skipped` on, of a tensor with `pitch` channels.
static void check_large_batch(kilnn_type type, int64_t channels, int64_t pitch, int64_t skipped) {
    const int64_t bytes = type == KILNN_F32 ? 4 : 2, image = 32 * 64 * pitch * bytes;
    const int64_t batch = (25 << 20) / (32 * 64 * channels * bytes);
    kilnn_resample_args args = {
        .kind = KILNN_RESAMPLE_LINEAR,
        .src = random_coded(type, KILNN_LIST(1, channels, 9, 30), CHANNELS_LAST),
        .size = KILNN_LIST(32, 64)};
    const char *results[2];
    args.src.strides[0] = 0;
    for (int i = 0; i < 2; i++) {
        args.src.shape[0] = i ? batch : 1;
        args.dst = new_tensor(type, KILNN_LIST(args.src.shape[0], pitch, 32, 64), CHANNELS_LAST);
        results[i] = args.dst.data;
        args.dst.shape[1] = channels;
        args.dst.data = (char *)args.dst.data + skipped * bytes;
        assert_ok(kilnn_resample(&args));
    }
    for (int64_t i = 0; i < batch; i++)
        assert_int_equal(memcmp(results[1] + i * image, results[0], (size_t)image), 0);
    end_problem();
}

// The result is too large for any cache, and is written past it if its pixels are whole lines.
static void a_large_batch_gives_each_image_its_own_result(void) {
    check_large_batch(KILNN_F32, 48, 48, 0);
    check_large_batch(KILNN_BF16, 64, 96, 32);
    check_large_batch(KILNN_F32, 47, 48, 0);
    check_large_batch(KILNN_F32, 48, 49, 0);
    check_large_batch(KILNN_F32, 48, 64, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_large_batch_gives_each_image_its_own_result),
        TEST(random_problems),
        TEST(random_types),
        TEST(nearest_keeps_every_bit_of_s32),
        TEST(extreme_factors_and_empty_tensors),
        TEST(positions_worked_out_by_hand),
        TEST(single_precision_moves_a_tie),
        TEST(nearest_keeps_zeros_and_denormals),
        TEST(the_reference_agrees_with_finite_differences),
        TEST(bad_arguments),
    };
    return RUN_KERNEL_TESTS(tests);
}
