#include "reference/conv.h"

#include <math.h>

#include "reference/window.h"
#include "support/memory.h"

typedef struct convolution {
    const ref_array *src, *weights;
    bool transposed;
    int64_t group_in, group_out, pixels, taps;
    int64_t *sources; // for the output pixel at hand, each tap's input pixel, or -1
} convolution;

static int64_t groups_of(const kilnn_conv_args *args) {
    return args->groups ? args->groups : 1;
}

static ref_window window_of(const kilnn_conv_args *args, kilnn_list src, kilnn_list weights,
                            int axis) {
    return ref_window_of(axis, ref_spatial(src), ref_spatial(weights), args->stride, args->padding,
                         args->dilation);
}

kilnn_list ref_conv_shape(const kilnn_conv_args *args, kilnn_list src, kilnn_list weights) {
    kilnn_list shape = src;
    shape.values[1] = args->transposed ? weights.values[1] * groups_of(args) : weights.values[0];
    for (int axis = 0; axis < src.count - 2; axis++) {
        ref_window w = window_of(args, src, weights, axis);
        int64_t size = args->transposed ? (w.input - 1) * w.stride + w.reach - w.before - w.after +
                                              ref_value_or(args->output_padding, axis, 0)
                                        : (w.input + w.before + w.after - w.reach) / w.stride + 1;
        shape.values[2 + axis] = w.input ? size : 0;
    }
    return shape;
}

static int64_t source_pixel(const ref_window *windows, bool transposed, kilnn_list output,
                            kilnn_list tap) {
    int64_t pixel = 0;
    for (int axis = 0; axis < output.count; axis++) {
        const ref_window *w = &windows[axis];
        int64_t shift = tap.values[axis] * w->dilation - w->before;
        int64_t at = output.values[axis] * w->stride + shift;
        if (transposed) {
            if ((output.values[axis] - shift) % w->stride)
                return -1;
            at = (output.values[axis] - shift) / w->stride;
        }
        if (at < 0 || at >= w->input)
            return -1;
        pixel = pixel * w->input + at;
    }
    return pixel;
}

static double sum_window(const convolution *c, int64_t image, int64_t out, double *magnitude) {
    int64_t first = out / c->group_out * c->group_in, out_in_group = out % c->group_out;
    double sum = 0, size = 0;
    for (int64_t tap = 0; tap < c->taps; tap++) {
        if (c->sources[tap] < 0)
            continue;
        for (int64_t i = 0; i < c->group_in; i++) {
            int64_t plane = image * c->src->shape.values[1] + first + i;
            int64_t filter =
                c->transposed ? (first + i) * c->group_out + out_in_group : out * c->group_in + i;
            double term = c->src->values[plane * c->pixels + c->sources[tap]] *
                          c->weights->values[filter * c->taps + tap];
            sum += term;
            size += fabs(term);
        }
    }
    *magnitude = size;
    return sum;
}

ref_array ref_conv(const kilnn_conv_args *args, const ref_array *src, const ref_array *weights,
                   const ref_array *bias) {
    ref_array dst = ref_zeros(ref_conv_shape(args, src->shape, weights->shape));
    kilnn_list kernel = ref_spatial(weights->shape), output = ref_spatial(dst.shape);
    int64_t channels = dst.shape.values[1], pixels = ref_count(output);
    convolution c = {.src = src,
                     .weights = weights,
                     .transposed = args->transposed,
                     .group_in = src->shape.values[1] / groups_of(args),
                     .group_out = channels / groups_of(args),
                     .pixels = ref_count(ref_spatial(src->shape)),
                     .taps = ref_count(kernel)};
    c.sources = zeroed_memory((size_t)c.taps * sizeof *c.sources);
    ref_window windows[3] = {0};
    for (int axis = 0; axis < kernel.count; axis++)
        windows[axis] = window_of(args, src->shape, weights->shape, axis);

    for (int64_t pixel = 0; pixel < pixels && dst.count; pixel++) {
        kilnn_list at = ref_coordinates(output, pixel);
        for (int64_t tap = 0; tap < c.taps; tap++)
            c.sources[tap] = source_pixel(windows, c.transposed, at, ref_coordinates(kernel, tap));
        for (int64_t plane = 0; plane < dst.count / pixels; plane++) {
            double magnitude, shift = bias ? bias->values[plane % channels] : 0;
            double sum = sum_window(&c, plane / channels, plane % channels, &magnitude);
            dst.values[plane * pixels + pixel] = sum + shift;
            dst.errors[plane * pixels + pixel] = REF_SUM_ERROR * (magnitude + fabs(shift));
        }
    }
    return dst;
}
