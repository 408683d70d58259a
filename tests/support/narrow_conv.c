#include "support/narrow_conv.h"

#include "support/testing.h"

conv_problem random_narrow_conv(void) {
    const int axes = one_in(2) ? 2 : (int)random_int(1, 3);
    conv_problem p = {.batch = random_int(1, 2), .transposed = one_in(4), .groups = 1};
    p.size = random_list(axes, 1, (int64_t)pow(150, 1.0 / axes));
    p.kernel = one_in(4) ? random_list(axes, 3, 3) : random_list(axes, 1, axes == 3 ? 3 : 5);
    if (one_in(2))
        p.stride = one_in(2) ? random_list(axes, 2, 2) : random_list(axes, 1, 3);
    if (one_in(5))
        p.dilation = random_list(axes, 1, 2);
    if (!one_in(4))
        p.padding = one_in(2) ? random_list(axes, 1, 1) : random_list(2 * axes, 0, 3);
    const int64_t kind = random_int(0, 5);
    p.groups = kind == 0 ? random_int(1, 70) : kind == 1 ? random_int(2, 4) : 1;
    p.in = p.groups * (kind == 0   ? 1
                       : kind == 2 ? random_int(1, 7)
                       : one_in(2) ? 4 * random_int(1, 9)
                                   : random_int(1, 35));
    p.out = p.groups * (kind == 0   ? 1
                        : kind == 3 ? random_int(1, 4)
                                    : random_int(1, kind == 1 ? 20 : 90));
    if (kind == 1 && one_in(2)) {
        p.groups = random_int(2, 19);
        p.in = p.groups * 4 * random_int(1, 2);
        p.out = p.groups << random_int(1, 3);
    }
    grow_until_it_has_output(&p);
    randomize_conv_options(&p);
    return p;
}

void fill_whole_range(const kilnn_tensor *t) {
    const double low = nearest_in(t->type, -INFINITY), high = nearest_in(t->type, INFINITY);
    const bool only_extremes = one_in(4);
    for (cursor c = first_of(t); c.index < c.count; advance(&c))
        store(&c, only_extremes ? (one_in(8) ? low : high)
                                : (double)random_int((int64_t)low, (int64_t)high));
}

kilnn_tensor whole_range(kilnn_type type, kilnn_list shape, layout order) {
    const kilnn_tensor t = new_tensor(type, shape, order);
    fill_whole_range(&t);
    return t;
}

kilnn_list conv_channel_shape(const kilnn_conv_args *args) {
    kilnn_list shape = random_list(args->weights.rank, 1, 1);
    if (one_in(3))
        return KILNN_EMPTY_LIST;
    shape.values[0] = args->transposed || one_in(4) ? args->groups : args->weights.shape[0];
    if (args->transposed)
        shape.values[1] = args->weights.shape[1];
    return shape;
}

const kilnn_tensor *random_zero_points(kilnn_type type, kilnn_list shape) {
    const kilnn_tensor points = new_tensor(one_in(2) ? type : KILNN_S32, shape, ANY_INPUT);
    fill_integers(&points, type == KILNN_S8 ? -128 : 0, type == KILNN_S8 ? 127 : 255);
    return kept(points);
}

const kilnn_tensor *random_scales(kilnn_list shape, double size) {
    const kilnn_tensor values = new_tensor(one_in(4) ? KILNN_BF16 : KILNN_F32, shape, ANY_INPUT);
    fill_uniform(&values, size / 2, size);
    return kept(values);
}

kilnn_conv_args byte_conv(const conv_problem *p) {
    conv_problem plain = *p;
    plain.tail = plain.bias = false;
    kilnn_conv_args args = make_conv(&plain);
    args.src = whole_range(one_in(3) ? KILNN_S8 : KILNN_U8, shape_of(&args.src), p->src);
    args.weights =
        whole_range(one_in(6) ? KILNN_U8 : KILNN_S8, shape_of(&args.weights), p->weights);
    if (one_in(2))
        args.src.zero_point = random_zero_points(args.src.type, KILNN_EMPTY_LIST);
    if (one_in(3))
        args.weights.zero_point = random_zero_points(args.weights.type, conv_channel_shape(&args));
    return args;
}
