#include "support/pool_problem.h"

#include "reference/pool.h"
#include "reference/window.h"
#include "support/codings.h"
#include "support/testing.h"

kilnn_tensor new_pool_dst(const kilnn_pool_args *args, layout order) {
    return new_tensor(KILNN_F32, ref_pool_shape(args, shape_of(&args->src)), order);
}

static const kilnn_type types[] = {KILNN_F32, KILNN_BF16, KILNN_BF16, KILNN_F16,
                                   KILNN_S8,  KILNN_U8,   KILNN_S32};

kilnn_tensor random_narrow_image(kilnn_list shape, layout order) {
    kilnn_tensor image = random_coded(types[random_int(1, COUNT_OF(types) - 1)], shape, order);
    if (image.type == KILNN_S32)
        fill_integers(&image, -1000, 1000);
    return image;
}

int64_t random_narrow_channels(void) {
    const int64_t count = random_int(1, one_in(4) ? 80 : 20);
    return one_in(4) ? count : 4 * count;
}

kilnn_type gradient_type(const kilnn_tensor *tensor) {
    return is_float_type(tensor->type) ? tensor->type : random_float_type();
}

void allow_for_decoding(ref_array *expected, const kilnn_tensor *src) {
    for (int64_t i = 0; src->scale && i < expected->count; i++)
        if (isfinite(expected->values[i]))
            expected->errors[i] += 0x1p-24 * fabs(expected->values[i]);
}

kilnn_tensor random_dst_for(const kilnn_tensor *src, kilnn_list shape, layout order) {
    if (one_in(3))
        return new_coded(one_in(3) ? src->type : types[random_int(0, COUNT_OF(types) - 1)], shape,
                         order, 1);
    kilnn_tensor dst = new_tensor(src->type, shape, order);
    dst.scale = src->scale;
    dst.zero_point = src->zero_point;
    return dst;
}

static kilnn_status call_pool(const void *args) {
    return kilnn_pool(args);
}

void check_pool(const kilnn_pool_args *args) {
    note("\n  pool kind=%d round_up=%d global=%d divisor=%d", (int)args->kind, args->round_up,
         args->global, (int)args->divisor);
    note_list("output_size", args->output_size);
    note_list("kernel", args->kernel);
    note_list("stride", args->stride);
    note_list("padding", args->padding);
    note_list("dilation", args->dilation);
    note_tensor("src", &args->src);
    note_tensor("dst", &args->dst);
    note_tensor("indices", &args->indices);
    ref_array src = values_of(&args->src), expected = ref_pool(args, &src);
    allow_for_decoding(&expected, &args->src);
    expect_tail(&expected, &args->post, &args->dst);

    kilnn_list shape;
    assert_ok(kilnn_pool_shape(args, &shape));
    assert_list_equal(shape, expected.shape);
    kilnn_plan *plan;
    assert_ok(kilnn_pool_plan(args, &plan));
    const bool has_indices = args->indices.type != KILNN_NO_TYPE;
    run_every_way(plan, call_pool, args, (kilnn_tensor[]){args->dst, args->indices},
                  1 + has_indices);
    assert_close(&args->dst, &expected);
    if (has_indices) {
        expected = ref_pool_indices(args, &src);
        assert_close(&args->indices, &expected);
    }
}

DEFINE_RUN(pool_backward)

kilnn_pool_backward_args pool_backward_of(const kilnn_pool_args *f, layout from, layout to) {
    return (kilnn_pool_backward_args){
        .kind = f->kind,
        .dst_grad = random_coded(gradient_type(&f->dst), shape_of(&f->dst), from),
        .indices = f->indices,
        .src_grad = new_tensor(gradient_type(&f->src), shape_of(&f->src), to),
        .kernel = f->kernel,
        .stride = f->stride,
        .padding = f->padding,
        .dilation = f->dilation,
        .round_up = f->round_up,
        .output_size = f->output_size,
        .global = f->global,
        .divisor = f->divisor};
}

void add_pool_outputs(kilnn_pool_args *args, layout order) {
    args->dst = args->src.type == KILNN_F32
                    ? new_pool_dst(args, order)
                    : random_dst_for(&args->src, ref_pool_shape(args, shape_of(&args->src)), order);
    if (args->kind == KILNN_POOL_MAX)
        args->indices = new_tensor(one_in(2) ? KILNN_S32 : KILNN_S64, shape_of(&args->dst), order);
}

void check_pool_and_gradient(kilnn_pool_args *args, layout input, layout output) {
    add_pool_outputs(args, output);
    check_pool(args);
    kilnn_pool_backward_args back = pool_backward_of(args, input, output);
    note_tensor("dst_grad", &back.dst_grad);
    note_tensor("src_grad", &back.src_grad);
    ref_array src = values_of(&args->src), gradient = values_of(&back.dst_grad);
    ref_array expected = ref_pool_backward(args, &src, &gradient);
    run_pool_backward(&back, &back.src_grad, 1);
    assert_close(&back.src_grad, &expected);
}

kilnn_pool_args random_pool(int64_t channels, int64_t width, layout order) {
    const int axes = (int)random_int(1, 3);
    kilnn_pool_args args = {.kind = (kilnn_pool_kind)random_int(1, KILNN_POOL_AVERAGE_PADDED)};
    args.kernel = random_list(axes, 1, axes == 3 ? 3 : 5);
    if (!one_in(4))
        args.stride = random_list(axes, 1, 3);
    if (!one_in(3))
        args.padding = random_padding(axes, one_in(4) ? 3 : 1);
    if (one_in(4))
        args.dilation = random_list(axes, 1, 3);
    args.round_up = one_in(3);
    kilnn_list size = random_list(axes, 1, axes == 3 ? 4 : 10);
    kilnn_list shape = KILNN_LIST(random_int(1, 2), channels);
    size.values[axes - 1] = width;
    for (int axis = 0; axis < axes; axis++) {
        ref_window w =
            ref_window_of(axis, size, args.kernel, args.stride, args.padding, args.dilation);
        int64_t least = w.reach - w.before - w.after;
        shape = ref_append(shape, w.input > least ? w.input : least);
    }
    args.src = random_f32(shape, order, false);
    return args;
}
