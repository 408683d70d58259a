// nearest and linear resampling, in both directions.
#include "footprint.h"
#include "operation.h"
#include "window.h"

#include <math.h>

static const struct key keys[] = {{"n", KEY_NUMBER, "1", 1, NULL},
                                  {"ic", KEY_NUMBER, NULL, 1, NULL},
                                  {"in", KEY_LIST, NULL, 1, NULL},
                                  {"out", KEY_LIST, NULL, 1, NULL},
                                  {"mode", KEY_WORD, "nearest", 0, "nearest|linear"},
                                  {0}};

static bool is_backward(const struct job *job) {
    return problem_has(job->problem, "dir", "bwd_d");
}

static bool describe(struct job *job) {
    const struct problem *problem = job->problem;
    kilnn_resample_args *args = job->args;
    kilnn_list input = problem_list(problem, "in"), dst;
    if (input.count > 3)
        return fail("in has %d values, but there are at most 3 spatial axes", input.count);
    kilnn_list src =
        spatial_shape(problem_number(problem, "n"), problem_number(problem, "ic"), input);
    args->kind =
        problem_has(problem, "mode", "linear") ? KILNN_RESAMPLE_LINEAR : KILNN_RESAMPLE_NEAREST;
    args->size = problem_list(problem, "out");
    args->src = kilnn_dense(NULL, KILNN_F32, src);
    if (!succeeded(kilnn_resample_shape(args, &dst)))
        return false;
    const bool back = is_backward(job);
    job_add_activations(job, back ? "dst_grad" : "src", ROLE_INPUT, back ? dst : src);
    job_add_activations(job, back ? "src_grad" : "dst", ROLE_OUTPUT, back ? src : dst);
    job->flops = product_of(dst.values, dst.count);
    job->memory_bound = true;
    return true;
}

// Backward, the gradients stand in for their tensors.
static bool prepare(struct job *job) {
    kilnn_resample_args *args = job->args;
    args->src = job_tensor(job, is_backward(job) ? "src_grad" : "src");
    args->dst = job_tensor(job, is_backward(job) ? "dst_grad" : "dst");
    return true;
}

static kilnn_status plan(const void *args, kilnn_plan **made) {
    return kilnn_resample_plan(args, made);
}

static kilnn_status plan_backward(const void *context, kilnn_plan **made) {
    const kilnn_resample_args *args = context;
    kilnn_resample_backward_args backward = {
        .kind = args->kind, .dst_grad = args->dst, .src_grad = args->src};
    return kilnn_resample_backward_plan(&backward, made);
}

static double share(const void *context, int axis, int64_t output, int64_t input) {
    const kilnn_resample_args *args = context;
    const int64_t in = args->src.shape[2 + axis], out = args->dst.shape[2 + axis];
    if (args->kind == KILNN_RESAMPLE_NEAREST)
        return (2 * output + 1) * in / (2 * out) == input;
    double x = ((double)output + 0.5) * (double)in / (double)out - 0.5;
    return fmax(1 - fabs(fmin(fmax(x, 0), (double)in - 1) - (double)input), 0);
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    (void)output;
    const kilnn_resample_args *args = job->args;
    const bool back = is_backward(job);
    return weighted_sum(footprint_of(share, args, back, back ? &args->dst : &args->src, index));
}

const struct family resample_family = {keys,  sizeof(kilnn_resample_args), describe, prepare, plan,
                                       expect};
const struct family resample_backward_family = {
    keys, sizeof(kilnn_resample_args), describe, prepare, plan_backward, expect};
