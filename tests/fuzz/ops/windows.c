// Pooling, resampling and local response normalisation.
#include "ops/problems.h"

#include <math.h>

SHAPED_OPERATION(pool);
OPERATION(pool_backward);
SHAPED_OPERATION(resample);
OPERATION(resample_backward);
SHAPED_OPERATION(lrn);
OPERATION(lrn_backward);

#define IMAGE_TYPES (KN_FLOATS | KN_BYTES | KN_TYPE(KILNN_S32) | KN_SCALED)

static kilnn_list draw_images(void) {
    allow(CLOSE_VALUES);
    scale_budget(4);
    problem.has_tables = true;
    return draw_shape(one_in(2) ? 3 + below(3) : 4);
}

static double pixels(kilnn_list shape) {
    return volume(part(shape, 2, shape.count));
}

void draw_pool_settings(kilnn_pool_args *args, kilnn_list shape) {
    const int axes = (int)kn_clamp(shape.count - 2, 1, 3), way = below(6);
    args->kind = integer32(KILNN_POOL_MAX, KILNN_POOL_AVERAGE_PADDED);
    if (way < 4 || flawed()) {
        args->kernel = draw_list(axes, 1, one_in(4) ? 40 : 3);
        for (int i = 0; i < axes; i++)
            if (!one_in(3))
                args->kernel.values[i] = kn_clamp(args->kernel.values[i], 1, shape.values[2 + i]);
        args->stride = optional_list(axes, 1, one_in(4) ? 9 : 2);
        args->padding = draw_padding(axes);
        if (one_in(2))
            args->dilation = optional_list(axes, 1, 3);
        args->round_up = one_in(3);
    }
    if (way == 4)
        args->output_size = draw_list(axes, 1, 12);
    args->global = way == 5;
    if (args->kind != KILNN_POOL_MAX && one_in(4))
        args->divisor = integer(0, 9);
}

static kilnn_list pooled_shape(const kilnn_pool_args *args) {
    const kilnn_list shape = result_shape(&pool_calls, args);
    const double window = volume(part(args->kernel, 0, 3));
    problem.work = 4 * volume(shape) * fmin(window, pixels(kn_shape_of(&args->src)));
    return shape;
}

void try_pool(void) {
    kilnn_pool_args args = {0};
    input(&args.src, IMAGE_TYPES, draw_images());
    draw_pool_settings(&args, kn_shape_of(&args.src));
    const kilnn_list shape = pooled_shape(&args);
    output(&args.dst, IMAGE_TYPES, shape);
    if (args.kind == KILNN_POOL_MAX || flawed())
        optional_output(&args.indices, INDEX_TYPES, shape);
    draw_tail(&args.post, &args.dst);
    try_operation(&pool_calls, &args);
}

void try_pool_backward(void) {
    kilnn_pool_args forward = {0};
    const kilnn_list images = draw_images();
    forward.src = kilnn_dense(NULL, KILNN_F32, images);
    draw_pool_settings(&forward, images);
    const kilnn_list shape = pooled_shape(&forward);
    kilnn_pool_backward_args args = {.kind = forward.kind,
                                     .kernel = forward.kernel,
                                     .stride = forward.stride,
                                     .padding = forward.padding,
                                     .dilation = forward.dilation,
                                     .round_up = forward.round_up,
                                     .output_size = forward.output_size,
                                     .global = forward.global,
                                     .divisor = forward.divisor};
    input(&args.dst_grad, KN_FLOATS, shape);
    output(&args.src_grad, KN_FLOATS, images);
    if (args.kind == KILNN_POOL_MAX || flawed()) {
        index_input(&args.indices, shape, -1, (int64_t)fmin(pixels(images), 1e9));
        // An index outside its window may or may not count.
        allow(ANY_RESULTS);
    }
    try_operation(&pool_backward_calls, &args);
}

void draw_resample_settings(kilnn_resample_args *args, int axes) {
    const int way = below(3);
    args->kind = integer32(KILNN_RESAMPLE_NEAREST, KILNN_RESAMPLE_LINEAR);
    if (way != 1)
        args->size = draw_list(axes, 1, axes == 1 ? 200 : axes == 2 ? 24 : 9);
    for (int i = 0; i < axes && way != 0; i++)
        args->grid.scales[i] = real(2);
    if (flawed())
        args->grid.scales[below(3)] = 1e300;
    if (flawed())
        args->grid.scales[below(3)] = 1e-310;
    args->grid.coordinates = integer32(KILNN_HALF_PIXEL, KILNN_ALIGN_CORNERS);
    if (args->kind == KILNN_RESAMPLE_NEAREST || flawed())
        args->grid.rounding = integer32(KILNN_ROUND_HALF_UP, KILNN_ROUND_CEIL);
    args->grid.single_precision = one_in(2);
}

void try_resample(void) {
    kilnn_resample_args args = {0};
    input(&args.src, IMAGE_TYPES, draw_images());
    draw_resample_settings(&args, args.src.rank - 2);
    output(&args.dst, IMAGE_TYPES, result_shape(&resample_calls, &args));
    draw_tail(&args.post, &args.dst);
    try_operation(&resample_calls, &args);
}

void try_resample_backward(void) {
    kilnn_resample_args forward = {0};
    const kilnn_list images = draw_images();
    forward.src = kilnn_dense(NULL, KILNN_F32, images);
    draw_resample_settings(&forward, images.count - 2);
    kilnn_resample_backward_args args = {.kind = forward.kind, .grid = forward.grid};
    input(&args.dst_grad, KN_FLOATS, result_shape(&resample_calls, &forward));
    output(&args.src_grad, KN_FLOATS, images);
    try_operation(&resample_backward_calls, &args);
}

kilnn_lrn_window draw_lrn_window(void) {
    kilnn_lrn_window window = {0};
    window.size = integer(1, one_in(4) ? 40 : 7);
    window.alpha = real(5e-4F);
    window.beta = real(0.75F);
    window.k = real(2);
    window.within_channel = one_in(2);
    window.extra = integer32(KILNN_LRN_EXTRA_AFTER, KILNN_LRN_EXTRA_NOWHERE);
    return window;
}

static kilnn_list draw_lrn_shape(const kilnn_lrn_window *window) {
    allow(CLOSE_VALUES);
    const kilnn_list shape = draw_shape(draw_rank(2, 5));
    problem.work = 4 * volume(shape) * fmin((double)window->size, volume(shape));
    return shape;
}

void try_lrn(void) {
    kilnn_lrn_args args = {.window = draw_lrn_window()};
    const kilnn_list shape = draw_lrn_shape(&args.window);
    input(&args.src, KN_FLOATS, shape);
    output(&args.dst, KN_FLOATS, shape);
    if (one_in(2)) {
        output(&args.factor, KN_FLOATS, shape);
        output(&args.ratio, KN_FLOATS, shape);
    }
    try_operation(&lrn_calls, &args);
}

void try_lrn_backward(void) {
    kilnn_lrn_backward_args args = {.window = draw_lrn_window()};
    const kilnn_list shape = draw_lrn_shape(&args.window);
    input(&args.src, KN_FLOATS, shape);
    input(&args.dst_grad, KN_FLOATS, shape);
    output(&args.src_grad, KN_FLOATS, shape);
    if (one_in(2)) {
        input(&args.factor, KN_FLOATS, shape);
        input(&args.ratio, KN_FLOATS, shape);
    }
    try_operation(&lrn_backward_calls, &args);
}
