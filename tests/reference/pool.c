#include "reference/pool.h"

#include <math.h>

#include "reference/window.h"
#include "support/memory.h"

// The input pixels under one window.
typedef struct footprint {
    int64_t *pixels;
    int64_t real, with_padding;
} footprint;

static ref_window window_of(const kilnn_pool_args *args, kilnn_list src, int axis) {
    return ref_window_of(axis, ref_axes(src, 2, src.count), args->kernel,
                         args->stride.count ? args->stride : args->kernel, args->padding,
                         args->dilation);
}

kilnn_list ref_pool_shape(const kilnn_pool_args *args, kilnn_list src) {
    kilnn_list shape = src;
    for (int axis = 0; axis < args->kernel.count; axis++) {
        ref_window w = window_of(args, src, axis);
        int64_t room = w.input + w.before + w.after - w.reach;
        int64_t size = (room + (args->round_up ? w.stride - 1 : 0)) / w.stride + 1;
        if (args->round_up && (size - 1) * w.stride >= w.before + w.input)
            size--;
        shape.values[2 + axis] = w.input ? size : 0;
    }
    return shape;
}

static void find_footprint(const ref_window *windows, kilnn_list kernel, kilnn_list output,
                           footprint *f) {
    f->real = f->with_padding = 0;
    for (int64_t i = 0; i < ref_count(kernel); i++) {
        kilnn_list tap = ref_coordinates(kernel, i);
        bool real = true, padded = true;
        int64_t pixel = 0;
        for (int axis = 0; axis < kernel.count; axis++) {
            const ref_window *w = &windows[axis];
            int64_t at =
                output.values[axis] * w->stride + tap.values[axis] * w->dilation - w->before;
            real = real && at >= 0 && at < w->input;
            padded = padded && at < w->input + w->after;
            pixel = pixel * w->input + at;
        }
        f->with_padding += padded;
        if (real)
            f->pixels[f->real++] = pixel;
    }
}

static double reduce(kilnn_pool_kind kind, const double *plane, const footprint *f, double *error) {
    double largest = -INFINITY, sum = 0, magnitude = 0;
    for (int64_t i = 0; i < f->real; i++) {
        double x = plane[f->pixels[i]];
        if (isnan(x) || x > largest)
            largest = x;
        sum += x;
        magnitude += fabs(x);
    }
    if (kind == KILNN_POOL_MAX)
        return largest;
    if (!f->real)
        return 0;
    double divisor = (double)(kind == KILNN_POOL_AVERAGE ? f->real : f->with_padding);
    *error = REF_SUM_ERROR * magnitude / divisor;
    return sum / divisor;
}

ref_array ref_pool(const kilnn_pool_args *args, const ref_array *src) {
    ref_array dst = ref_zeros(ref_pool_shape(args, src->shape));
    kilnn_list output = ref_axes(dst.shape, 2, dst.shape.count);
    int64_t pixels = ref_count(output);
    int64_t src_pixels = ref_count(ref_axes(src->shape, 2, src->shape.count));
    ref_window windows[3] = {0};
    for (int axis = 0; axis < output.count; axis++)
        windows[axis] = window_of(args, src->shape, axis);
    footprint f = {.pixels = zeroed_memory((size_t)ref_count(args->kernel) * sizeof(int64_t))};
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        find_footprint(windows, args->kernel, ref_coordinates(output, pixel), &f);
        for (int64_t plane = 0; plane < dst.count / pixels; plane++) {
            int64_t i = plane * pixels + pixel;
            dst.values[i] =
                reduce(args->kind, src->values + plane * src_pixels, &f, &dst.errors[i]);
        }
    }
    return dst;
}
