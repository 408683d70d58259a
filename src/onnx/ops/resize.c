// Resize, and Upsample before it.
#include "onnx/operators.h"

#include <math.h>

// By axis of the input. A scale of 0 means that the size alone is given.
typedef struct resizing {
    double scales[KILNN_MAX_RANK];
    int64_t sizes[KILNN_MAX_RANK];
} resizing;

static void resize_to(const kn_call *c, const int64_t *in, kilnn_list axes, const int64_t *sizes,
                      resizing *r) {
    const int policy = kn_choice(c, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    double scale = NAN;
    for (int i = 0; i < axes.count; i++) {
        const double own = (double)sizes[i] / (double)in[axes.values[i]];
        scale = policy == 1 ? fmin(scale, own) : fmax(scale, own);
    }
    for (int i = 0; i < axes.count; i++) {
        const int64_t axis = axes.values[i];
        r->scales[axis] = policy ? scale : 0;
        r->sizes[axis] =
            policy ? (int64_t)fmax(fmin(round(scale * (double)in[axis]), 0x1p62), -1) : sizes[i];
    }
}

static resizing read_resizing(const kn_call *c, const kilnn_tensor *x) {
    const Kn__Attribute *listed = kn_attribute(c, "scales");
    const kilnn_tensor *given = kn_elements(c, c->in[c->opset < 11 ? 1 : 2], KILNN_F32);
    const float *scales = listed ? listed->floats : given->data;
    const int64_t scale_count = listed ? (int64_t)listed->n_floats : given->shape[0];
    const kn_span sizes = kn_read_ints(c, c->in[3]);
    kilnn_list axes = kn_list(c, kn_ints(c, "axes"));
    resizing r = {0};
    for (int i = 0; i < x->rank; i++) {
        r.sizes[i] = x->shape[i];
        axes.values[i] = i < axes.count ? kn_axis(c, axes.values[i], x->rank) : i;
    }
    axes.count = axes.count ? axes.count : x->rank;
    if ((sizes.count ? sizes.count : scale_count) != axes.count || axes.count > x->rank)
        KN_REJECT(c, "scales or sizes must have %d values", (int)kn_min(axes.count, x->rank));
    else if (sizes.count)
        resize_to(c, x->shape, axes, sizes.values, &r);
    else
        for (int i = 0; i < axes.count; i++) {
            // The product is in f32, as exporters mean it: 0.7f * 10 is 7.
            const float size = floorf((float)x->shape[axes.values[i]] * scales[i]);
            r.scales[axes.values[i]] = scales[i];
            r.sizes[axes.values[i]] = scales[i] == 1 ? x->shape[axes.values[i]]
                                                     : (int64_t)fmaxf(fminf(size, 0x1p62F), -1);
        }
    return r;
}

static kilnn_resample_args read_method(const kn_call *c) {
    static const kilnn_rounding roundings[] = {KILNN_ROUND_HALF_DOWN, KILNN_ROUND_HALF_UP,
                                               KILNN_ROUND_FLOOR, KILNN_ROUND_CEIL};
    const bool is_linear = kn_choice(c, "mode", "nearest linear bilinear");
    if (kn_int(c, "antialias", 0))
        KN_REFUSE(c, "antialias is unsupported");
    kilnn_resample_args args = {.kind = is_linear ? KILNN_RESAMPLE_LINEAR : KILNN_RESAMPLE_NEAREST,
                                .grid.coordinates = KILNN_ASYMMETRIC,
                                .grid.rounding = KILNN_ROUND_FLOOR};
    if (c->opset >= 11) {
        args.grid.coordinates = (kilnn_coordinates)kn_choice(
            c, "coordinate_transformation_mode",
            "half_pixel pytorch_half_pixel half_pixel_symmetric asymmetric align_corners");
        args.grid.rounding = roundings[kn_choice(
            c, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil")];
    }
    return args;
}

static bool stays(const resizing *r, const kilnn_tensor *x, int axis) {
    return r->sizes[axis] == x->shape[axis] && (r->scales[axis] == 0 || r->scales[axis] == 1);
}

static void add_axis(kilnn_resample_args *args, const resizing *r, int axis) {
    // The corners that are aligned are those of the whole output, whatever the scale.
    args->grid.scales[args->size.count] =
        args->grid.coordinates == KILNN_ALIGN_CORNERS ? 0 : r->scales[axis];
    args->size.values[args->size.count++] = r->sizes[axis];
}

// Before opset 11 the rounding is unspecified. ONNX Runtime rounds up along an axis that shrinks.
static bool rounds_up(const kn_call *c, const resizing *r, int axis) {
    return c->opset < 11 && r->scales[axis] < 1;
}

// Both methods are separable, so any tensor can be resized one axis at a time.
static kilnn_value resize_axis(const kn_call *c, kilnn_value x, const resizing *r, int axis,
                               kilnn_resample_args args) {
    kilnn_list shape = kn_shape_of(kn_shape(c, x));
    const int64_t inner =
        kn_volume((int)kn_max(shape.count - axis - 1, 0), shape.values + axis + 1);
    const kilnn_list swap = KILNN_LIST(0, 2, 1);
    add_axis(&args, r, axis);
    if (rounds_up(c, r, axis))
        args.grid.rounding = KILNN_ROUND_CEIL;
    x = kilnn_graph_reshape(c->graph, x,
                            KILNN_LIST(kn_volume(axis, shape.values), shape.values[axis], inner));
    x = kilnn_graph_resample(c->graph, kilnn_graph_permute(c->graph, x, swap), &args);
    shape.values[axis] = r->sizes[axis];
    return kilnn_graph_reshape(c->graph, kilnn_graph_permute(c->graph, x, swap), shape);
}

kilnn_value kn_lower_resize(const kn_call *c) {
    kilnn_value result = c->in[0];
    const kilnn_tensor *x = kn_shape(c, result);
    kilnn_resample_args args = read_method(c);
    const resizing r = read_resizing(c, x);
    bool is_image = x->rank >= 3 && x->rank <= 5 && stays(&r, x, 0) && stays(&r, x, 1);
    for (int axis = 2; axis < x->rank && args.kind == KILNN_RESAMPLE_NEAREST; axis++)
        is_image &= !rounds_up(c, &r, axis);
    if (is_image) {
        for (int axis = 2; axis < x->rank; axis++)
            add_axis(&args, &r, axis);
        return kilnn_graph_resample(c->graph, result, &args);
    }
    for (int axis = 0; axis < x->rank; axis++)
        if (!stays(&r, x, axis))
            result = resize_axis(c, result, &r, axis, args);
    return result;
}
