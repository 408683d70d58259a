#include "support/conv_problem.h"

#include "reference/conv.h"
#include "reference/window.h"
#include "support/testing.h"

kilnn_conv_args make_conv(const conv_problem *p) {
    kilnn_conv_args args = {.stride = p->stride,
                            .padding = p->padding,
                            .dilation = p->dilation,
                            .groups = p->groups,
                            .transposed = p->transposed,
                            .output_padding = p->output_padding,
                            .algorithm = p->algorithm};
    int64_t groups = p->groups ? p->groups : 1;
    kilnn_list src = ref_join(KILNN_LIST(p->batch, p->in), p->size);
    kilnn_list weights = p->transposed ? ref_join(KILNN_LIST(p->in, p->out / groups), p->kernel)
                                       : ref_join(KILNN_LIST(p->out, p->in / groups), p->kernel);
    args.src = random_f32(src, p->src, p->integers);
    args.weights = random_f32(weights, p->weights, p->integers);
    if (p->bias)
        args.bias = random_f32(KILNN_LIST(p->out), p->weights, p->integers);
    args.dst = new_tensor(KILNN_F32, ref_conv_shape(&args, src, weights), p->dst);
    if (p->tail)
        args.post = random_tail(&args.dst);
    return args;
}

kilnn_tensor packed_conv_weights(const kilnn_conv_args *args) {
    kilnn_tensor packed;
    assert_ok(kilnn_conv_packed_layout(args, &packed));
    return pack_weights(&args->weights, packed);
}

ref_array expect_conv(const kilnn_conv_args *args) {
    ref_array src = values_of(&args->src), weights = values_of(&args->weights);
    if (args->bias.type == KILNN_NO_TYPE)
        return ref_conv(args, &src, &weights, NULL);
    ref_array bias = values_of(&args->bias);
    return ref_conv(args, &src, &weights, &bias);
}

void note_conv(const kilnn_conv_args *args) {
    note("\n  conv%s groups=%d algorithm=%d", args->transposed ? " transposed" : "",
         (int)args->groups, (int)args->algorithm);
    note_list("stride", args->stride);
    note_list("padding", args->padding);
    note_list("dilation", args->dilation);
    note_list("output_padding", args->output_padding);
    note_tensor("src", &args->src);
    note_tensor("weights", &args->weights);
    note_tensor("bias", &args->bias);
    note_tensor("dst", &args->dst);
}

static kilnn_status call_conv(const void *args) {
    return kilnn_conv(args);
}

void check_conv_args(const kilnn_conv_args *args, kilnn_tensor weights, bool exact) {
    kilnn_conv_args given = *args;
    given.weights = weights;
    note_conv(&given);
    ref_array expected = expect_conv(args);
    kilnn_list shape;
    assert_ok(kilnn_conv_shape(&given, &shape));
    assert_list_equal(shape, expected.shape);

    kilnn_plan *plan;
    assert_ok(kilnn_conv_plan(&given, &plan));
    if (strstr(kilnn_plan_kernel(plan), "winograd")) {
        assert_int_equal(args->algorithm, KILNN_CONV_AUTO);
        set_errors(&expected, WINOGRAD_ERROR * largest_magnitude(&expected));
    } else if (exact) {
        set_errors(&expected, 0);
    }
    expect_tail(&expected, &args->post, &args->dst);
    run_every_way(plan, call_conv, &given, &given.dst, 1);
    assert_close(&given.dst, &expected);
}

void check_conv(const conv_problem *problem) {
    kilnn_conv_args args = make_conv(problem);
    check_conv_args(&args, problem->packed ? packed_conv_weights(&args) : args.weights,
                    problem->integers);
}

void assert_reached_large_tile(const char *name) {
    assert_reached(isa_has("portable") ? "winograd" : name);
}

static ref_window window_of(const conv_problem *p, int axis) {
    return ref_window_of(axis, p->size, p->kernel, p->stride, p->padding, p->dilation);
}

static bool has_output(const conv_problem *p, int axis) {
    const ref_window w = window_of(p, axis);
    return p->transposed ? (w.input - 1) * w.stride + w.reach > w.before + w.after
                         : w.input + w.before + w.after >= w.reach;
}

void grow_until_it_has_output(conv_problem *problem) {
    for (int axis = 0; axis < problem->size.count; axis++)
        while (!has_output(problem, axis))
            problem->size.values[axis]++;
}

void randomize_output_padding(conv_problem *problem) {
    if (!problem->transposed || !one_in(2))
        return;
    for (int axis = 0; axis < problem->size.count; axis++) {
        const ref_window w = window_of(problem, axis);
        const int64_t limit = w.stride > w.dilation ? w.stride : w.dilation;
        problem->output_padding = ref_append(problem->output_padding, random_int(0, limit - 1));
    }
}

void randomize_conv_options(conv_problem *problem) {
    problem->bias = !one_in(3);
    problem->packed = one_in(2);
    problem->tail = one_in(2);
    problem->integers = one_in(2);
    problem->src = problem->weights = ANY_INPUT;
    problem->dst = ANY_OUTPUT;
    if (one_in(3))
        problem->src = problem->dst = one_in(3) ? DENSE : CHANNELS_LAST;
}
