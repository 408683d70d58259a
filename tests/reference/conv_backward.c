#include "reference/conv_backward.h"

#include <math.h>

#include "reference/window.h"

typedef struct backward {
    const kilnn_conv_args *args;
    const ref_array *src, *weights, *dst_grad;
    int64_t src_pixels, dst_pixels, taps;
    ref_conv_gradients grads;
} backward;

// All the forward products that join one pixel of src, through one tap, to one pixel of dst.
static void add_products(const backward *b, int64_t src_pixel, int64_t tap, int64_t dst_pixel) {
    const int64_t groups = b->args->groups ? b->args->groups : 1;
    const int64_t ins = b->src->shape.values[1], outs = b->dst_grad->shape.values[1];
    const int64_t group_in = ins / groups, group_out = outs / groups;
    for (int64_t plane = 0; plane < b->src->shape.values[0] * outs; plane++) {
        const int64_t image = plane / outs, out = plane % outs;
        const int64_t first_in = out / group_out * group_in, out_in_group = out % group_out;
        const double grad = b->dst_grad->values[plane * b->dst_pixels + dst_pixel];
        for (int64_t i = 0; i < group_in; i++) {
            int64_t filter = b->args->transposed ? (first_in + i) * group_out + out_in_group
                                                 : out * group_in + i;
            int64_t x = (image * ins + first_in + i) * b->src_pixels + src_pixel;
            int64_t w = filter * b->taps + tap;
            ref_add_term(&b->grads.src, x, grad * b->weights->values[w]);
            ref_add_term(&b->grads.weights, w, grad * b->src->values[x]);
        }
    }
}

// The pixel of the finer image under a tap, or -1.
static int64_t pixel_under(const ref_window *windows, kilnn_list at, kilnn_list tap) {
    int64_t pixel = 0;
    for (int axis = 0; axis < at.count; axis++) {
        const ref_window *w = &windows[axis];
        int64_t place = at.values[axis] * w->stride - w->before + tap.values[axis] * w->dilation;
        if (place < 0 || place >= w->input)
            return -1;
        pixel = pixel * w->input + place;
    }
    return pixel;
}

ref_conv_gradients ref_conv_backward(const kilnn_conv_args *args, const ref_array *src,
                                     const ref_array *weights, const ref_array *dst_grad) {
    const kilnn_list kernel = ref_spatial(weights->shape);
    const kilnn_list fine = ref_spatial(args->transposed ? dst_grad->shape : src->shape);
    const kilnn_list coarse = ref_spatial(args->transposed ? src->shape : dst_grad->shape);
    const int64_t outs = dst_grad->shape.values[1];
    backward b = {args,
                  src,
                  weights,
                  dst_grad,
                  ref_count(ref_spatial(src->shape)),
                  ref_count(ref_spatial(dst_grad->shape)),
                  ref_count(kernel),
                  {ref_zeros(src->shape), ref_zeros(weights->shape), ref_zeros(KILNN_LIST(outs))}};
    ref_window windows[3] = {0};
    for (int axis = 0; axis < kernel.count; axis++)
        windows[axis] =
            ref_window_of(axis, fine, kernel, args->stride, args->padding, args->dilation);
    for (int64_t pixel = 0; pixel < ref_count(coarse); pixel++) {
        const kilnn_list at = ref_coordinates(coarse, pixel);
        for (int64_t tap = 0; tap < b.taps; tap++) {
            int64_t under = pixel_under(windows, at, ref_coordinates(kernel, tap));
            if (under >= 0)
                add_products(&b, args->transposed ? pixel : under, tap,
                             args->transposed ? under : pixel);
        }
    }
    for (int64_t i = 0; i < dst_grad->count; i++)
        ref_add_term(&b.grads.bias, i / b.dst_pixels % outs, dst_grad->values[i]);
    return b.grads;
}
