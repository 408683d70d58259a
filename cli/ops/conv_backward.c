// dir=bwd_d and dir=bwd_w of conv and deconv. They ignore `act`, whose gradient is not theirs.
#include "conv.h"
#include "elements.h"
#include "operation.h"

#include <math.h>
#include <string.h>

#define SETTINGS_OF(forward)                                                            \
    .stride = forward.stride, .padding = forward.padding, .dilation = forward.dilation, \
    .groups = forward.groups, .transposed = forward.transposed, .algorithm = forward.algorithm

static bool describe_src(struct job *job) {
    kilnn_conv_args forward;
    if (!read_conv(job, &forward))
        return false;
    *(kilnn_conv_backward_src_args *)job->args =
        (kilnn_conv_backward_src_args){SETTINGS_OF(forward)};
    job_add_activations(job, "dst_grad", ROLE_INPUT, shape_of(&forward.dst));
    job_add_weights(job, "weights", shape_of(&forward.weights),
                    element_count(&forward.weights) / (double)forward.src.shape[1]);
    job_add_activations(job, "src_grad", ROLE_OUTPUT, shape_of(&forward.src));
    return true;
}

static bool prepare_src(struct job *job) {
    kilnn_conv_backward_src_args *args = job->args;
    args->dst_grad = job_tensor(job, "dst_grad");
    args->weights = job_tensor(job, "weights");
    args->src_grad = job_tensor(job, "src_grad");
    kilnn_tensor packed;
    return !job_operand(job, "weights")->free_layout ||
           (succeeded(kilnn_conv_backward_src_packed_layout(args, &packed)) &&
            job_pack(job, packed, &args->weights));
}

static kilnn_status plan_src(const void *args, kilnn_plan **made) {
    return kilnn_conv_backward_src_plan(args, made);
}

static double expect_src(const struct job *job, const struct operand *output,
                         const int64_t *index) {
    const kilnn_conv_backward_src_args *args = job->args;
    return conv_sum(job, &args->dst_grad, !args->transposed, &output->tensor, index);
}

const struct family conv_backward_src_family = {conv_keys,    sizeof(kilnn_conv_backward_src_args),
                                                describe_src, prepare_src,
                                                plan_src,     expect_src};

static bool describe_weights(struct job *job) {
    kilnn_conv_args forward;
    if (!read_conv(job, &forward))
        return false;
    kilnn_conv_backward_weights_args *args = job->args;
    *args =
        (kilnn_conv_backward_weights_args){SETTINGS_OF(forward), .weights_grad = forward.weights};
    args->src = job_add_activations(job, "src", ROLE_INPUT, shape_of(&forward.src))->tensor;
    struct operand *dst_grad =
        job_add_activations(job, "dst_grad", ROLE_INPUT, shape_of(&forward.dst));
    dst_grad->spread = (float)(3 / sqrt(job->flops / 2 / element_count(&forward.weights)));
    args->dst_grad = dst_grad->tensor;
    struct operand *weights_grad =
        job_add(job, "weights_grad", ROLE_OUTPUT, shape_of(&forward.weights));
    weights_grad->free_layout = problem_has(job->problem, "weights", "packed");
    job_add(job, "bias_grad", ROLE_OUTPUT, KILNN_LIST(forward.dst.shape[1]));
    return !weights_grad->free_layout ||
           succeeded(kilnn_conv_backward_weights_layout(args, &weights_grad->tensor));
}

static bool prepare_weights(struct job *job) {
    kilnn_conv_backward_weights_args *args = job->args;
    args->src = job_tensor(job, "src");
    args->dst_grad = job_tensor(job, "dst_grad");
    args->weights_grad = job_tensor(job, "weights_grad");
    args->bias_grad = job_tensor(job, "bias_grad");
    return true;
}

static kilnn_status plan_weights(const void *args, kilnn_plan **made) {
    return kilnn_conv_backward_weights_plan(args, made);
}

// Sums a channel's pixels from `axis` on.
static double sum_pixels(const kilnn_tensor *image, int axis, const float *first) {
    if (axis == image->rank)
        return *first;
    double sum = 0;
    for (int64_t i = 0; i < image->shape[axis]; i++)
        sum += sum_pixels(image, axis ? axis + 1 : 2, first + i * image->strides[axis]);
    return sum;
}

// The window slides over the fine image and gives the coarse one.
struct weight_sum {
    const kilnn_conv_backward_weights_args *args;
    const kilnn_tensor *fine, *coarse;
    const int64_t *weight;
};

static double sum_products(const struct weight_sum *s, int axis, const float *fine,
                           const float *coarse) {
    int64_t stride = 1, at = 0;
    if (axis > 0) {
        stride = s->args->stride.values[axis - 2];
        at = s->weight[axis] * s->args->dilation.values[axis - 2] -
             s->args->padding.values[axis - 2];
    }
    double sum = 0;
    for (int64_t i = 0; i < s->coarse->shape[axis]; i++, at += stride) {
        if (at < 0 || at >= s->fine->shape[axis])
            continue;
        const float *x = fine + at * s->fine->strides[axis],
                    *y = coarse + i * s->coarse->strides[axis];
        sum += axis == s->fine->rank - 1 ? (double)*x * *y
                                         : sum_products(s, axis ? axis + 1 : 2, x, y);
    }
    return sum;
}

static double expect_weights(const struct job *job, const struct operand *output,
                             const int64_t *index) {
    const kilnn_conv_backward_weights_args *args = job->args;
    int64_t first[KILNN_MAX_RANK] = {0, index[0]};
    if (strcmp(output->name, "bias_grad") == 0)
        return sum_pixels(&args->dst_grad, 0, element_at(&args->dst_grad, first));
    struct weight_sum sum = {args, args->transposed ? &args->dst_grad : &args->src,
                             args->transposed ? &args->src : &args->dst_grad, index};
    const float *coarse = element_at(sum.coarse, first);
    const int64_t *shape = output->tensor.shape;
    first[1] = index[0] / (shape[0] / args->groups) * shape[1] + index[1];
    return sum_products(&sum, 0, element_at(sum.fine, first), coarse);
}

const struct family conv_backward_weights_family = {
    conv_keys,        sizeof(kilnn_conv_backward_weights_args),
    describe_weights, prepare_weights,
    plan_weights,     expect_weights};
