#include "reference/pool.h"

#include <math.h>

#include "reference/window.h"
#include "support/memory.h"

// The input pixels under one window.
typedef struct footprint {
    int64_t *pixels;
    int64_t real;
    double divisor;
} footprint;

static ref_window window_of(const kilnn_pool_args *args, kilnn_list src, int axis) {
    return ref_window_of(axis, ref_axes(src, 2, src.count), args->kernel,
                         args->stride.count ? args->stride : args->kernel, args->padding,
                         args->dilation);
}

kilnn_list ref_pool_shape(const kilnn_pool_args *args, kilnn_list src) {
    kilnn_list shape = src;
    for (int axis = 2; axis < src.count && !args->kernel.count; axis++)
        shape.values[axis] = ref_value_or(args->output_size, axis - 2, 1);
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

// An adaptive window, as a sliding one whose every output starts at the same place.
static ref_window adaptive_window(int64_t input, int64_t outputs, int64_t output) {
    int64_t first = output * input / outputs, end = ((output + 1) * input + outputs - 1) / outputs;
    return (ref_window){.input = input, .kernel = end - first, .dilation = 1, .before = -first};
}

static void find_footprint(const kilnn_pool_args *args, kilnn_list src, kilnn_list outputs,
                           int64_t number, footprint *f) {
    kilnn_list output = ref_coordinates(outputs, number), kernel = {.count = outputs.count};
    ref_window windows[3] = {0};
    for (int axis = 0; axis < kernel.count; axis++) {
        windows[axis] =
            args->kernel.count
                ? window_of(args, src, axis)
                : adaptive_window(src.values[2 + axis], outputs.values[axis], output.values[axis]);
        kernel.values[axis] = windows[axis].kernel;
    }
    int64_t with_padding = f->real = 0;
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
        with_padding += padded;
        if (real)
            f->pixels[f->real++] = pixel;
    }
    f->divisor = (double)(args->divisor                      ? args->divisor
                          : args->kind == KILNN_POOL_AVERAGE ? f->real
                                                             : with_padding);
}

static int64_t place_of_maximum(const double *plane, const footprint *f) {
    int64_t best = -1;
    for (int64_t i = 0; i < f->real; i++)
        if (best < 0 || isnan(plane[f->pixels[i]]) || plane[f->pixels[i]] > plane[best])
            best = f->pixels[i];
    return best;
}

typedef struct results {
    ref_array dst, indices, src_grad;
} results;

// The output `at` reads the plane that starts at `first`. `gradient` may be null.
static void pool_window(kilnn_pool_kind kind, const ref_array *src, int64_t first,
                        const footprint *f, int64_t at, const ref_array *gradient, results *r) {
    const double *plane = src->values + first;
    if (kind == KILNN_POOL_MAX) {
        int64_t best = place_of_maximum(plane, f);
        r->dst.values[at] = best < 0 ? -INFINITY : plane[best];
        r->indices.values[at] = (double)best;
        if (gradient && best >= 0)
            ref_add_term(&r->src_grad, first + best, gradient->values[at]);
        return;
    }
    for (int64_t i = 0; i < f->real; i++) {
        ref_add_term(&r->dst, at, plane[f->pixels[i]] / f->divisor);
        if (gradient)
            ref_add_term(&r->src_grad, first + f->pixels[i], gradient->values[at] / f->divisor);
    }
}

static results pool_all(const kilnn_pool_args *args, const ref_array *src,
                        const ref_array *gradient) {
    kilnn_list shape = ref_pool_shape(args, src->shape), outputs = ref_axes(shape, 2, shape.count);
    results r = {ref_zeros(shape), ref_zeros(shape),
                 ref_zeros(gradient ? src->shape : KILNN_EMPTY_LIST)};
    int64_t pixels = ref_count(outputs);
    int64_t src_pixels = ref_count(ref_axes(src->shape, 2, src->shape.count));
    footprint f = {.pixels = zeroed_memory((size_t)src_pixels * sizeof(int64_t))};
    for (int64_t pixel = 0; pixel < pixels && r.dst.count; pixel++) {
        find_footprint(args, src->shape, outputs, pixel, &f);
        for (int64_t plane = 0; plane < r.dst.count / pixels; plane++)
            pool_window(args->kind, src, plane * src_pixels, &f, plane * pixels + pixel, gradient,
                        &r);
    }
    return r;
}

ref_array ref_pool(const kilnn_pool_args *args, const ref_array *src) {
    return pool_all(args, src, NULL).dst;
}

ref_array ref_pool_indices(const kilnn_pool_args *args, const ref_array *src) {
    return pool_all(args, src, NULL).indices;
}

ref_array ref_pool_backward(const kilnn_pool_args *args, const ref_array *src,
                            const ref_array *dst_grad) {
    return pool_all(args, src, dst_grad).src_grad;
}
