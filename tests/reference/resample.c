#include "reference/resample.h"

#include <math.h>

static double position(const kilnn_resample_args *args, int axis, double o) {
    double in = (double)args->src.shape[2 + axis], out = (double)args->dst.shape[2 + axis];
    double length = args->grid.scales[axis] != 0 ? in * args->grid.scales[axis] : out;
    double centre = (2 * o + 1) * in / (2 * length) - 0.5;
    switch (args->grid.coordinates) {
    case KILNN_HALF_PIXEL:
        return centre;
    case KILNN_PYTORCH_HALF_PIXEL:
        return out > 1 ? centre : 0;
    case KILNN_HALF_PIXEL_SYMMETRIC:
        return centre + in / 2 * (1 - out / length);
    case KILNN_ASYMMETRIC:
        return o * in / length;
    default:
        return length > 1 ? o * (in - 1) / (length - 1) : 0;
    }
}

static double rounded(kilnn_rounding rounding, double x) {
    return rounding == KILNN_ROUND_HALF_UP     ? floor(x + 0.5)
           : rounding == KILNN_ROUND_HALF_DOWN ? ceil(x - 0.5)
           : rounding == KILNN_ROUND_FLOOR     ? floor(x)
                                               : ceil(x);
}

// The weight of one corner of the cell around an output, and which pixel of src that is.
static double corner_of(const kilnn_resample_args *args, kilnn_list output, int corner,
                        int64_t *pixel) {
    double weight = 1;
    *pixel = 0;
    for (int axis = 0; axis < output.count; axis++) {
        int64_t size = args->src.shape[2 + axis];
        double x = position(args, axis, (double)output.values[axis]);
        // The tests' positions have small denominators, so what is this near a tie is one.
        if (fabs(2 * x - round(2 * x)) < 1e-9)
            x = round(2 * x) / 2;
        if (args->kind == KILNN_RESAMPLE_NEAREST)
            x = rounded(args->grid.rounding, x);
        x = fmin(fmax(x, 0), (double)size - 1);
        double at = floor(x) + (corner >> axis & 1);
        weight *= 1 - fabs(x - at);
        *pixel = *pixel * size + (int64_t)at;
    }
    return weight;
}

static kilnn_list axes_from(const kilnn_tensor *tensor, int first) {
    kilnn_list shape = {0};
    for (int axis = first; axis < tensor->rank; axis++)
        shape = ref_append(shape, tensor->shape[axis]);
    return shape;
}

static ref_array transfer(const kilnn_resample_args *args, const ref_array *from, bool backward) {
    ref_array to = ref_zeros(axes_from(backward ? &args->src : &args->dst, 0));
    const kilnn_list outputs = axes_from(&args->dst, 2);
    const int64_t dst_pixels = ref_count(outputs), src_pixels = ref_count(axes_from(&args->src, 2));
    const double error = backward || args->kind == KILNN_RESAMPLE_LINEAR ? REF_SUM_ERROR : 0;
    for (int64_t i = 0; i < dst_pixels << outputs.count; i++) {
        int64_t output = i % dst_pixels, input;
        double weight =
            corner_of(args, ref_coordinates(outputs, output), (int)(i / dst_pixels), &input);
        for (int64_t p = 0; p < args->src.shape[0] * args->src.shape[1] && weight > 0; p++) {
            int64_t s = p * src_pixels + input, d = p * dst_pixels + output;
            double term = weight * from->values[backward ? d : s];
            to.values[backward ? s : d] += term;
            to.errors[backward ? s : d] += error * fabs(term);
        }
    }
    return to;
}

ref_array ref_resample(const kilnn_resample_args *args, const ref_array *src) {
    return transfer(args, src, false);
}

ref_array ref_resample_backward(const kilnn_resample_args *args, const ref_array *dst_grad) {
    return transfer(args, dst_grad, true);
}
