// prelu, forward and backward. The backward pass gives both gradients.
#include "broadcast.h"
#include "operation.h"

#include <string.h>

static const struct key keys[] = {{"dims", KEY_LIST, NULL, 1, NULL}, WITH_KEY, {0}};

struct args {
    kilnn_prelu_args forward;
    kilnn_prelu_backward_args backward;
};

static bool describe(struct job *job) {
    kilnn_list shape = problem_list(job->problem, "dims"), with;
    if (!broadcast_shape(job->problem, &with))
        return false;
    job->memory_bound = true;
    job_add_activations(job, "src", ROLE_INPUT, shape);
    job_add_activations(job, "weights", ROLE_INPUT, with);
    if (problem_has(job->problem, "dir", "fwd")) {
        job_add_activations(job, "dst", ROLE_OUTPUT, shape);
        return true;
    }
    job_add_activations(job, "dst_grad", ROLE_INPUT, shape);
    job_add_activations(job, "src_grad", ROLE_OUTPUT, shape);
    job_add_activations(job, "weights_grad", ROLE_OUTPUT, with);
    return true;
}

static bool prepare(struct job *job) {
    struct args *args = job->args;
    const kilnn_tensor src = job_tensor(job, "src"), weights = job_tensor(job, "weights");
    args->forward = (kilnn_prelu_args){src, weights, job_tensor(job, "dst")};
    args->backward =
        (kilnn_prelu_backward_args){src, weights, job_tensor(job, "dst_grad"),
                                    job_tensor(job, "src_grad"), job_tensor(job, "weights_grad")};
    return true;
}

static kilnn_status plan(const void *given, kilnn_plan **made) {
    const struct args *args = given;
    return args->forward.dst.data ? kilnn_prelu_plan(&args->forward, made)
                                  : kilnn_prelu_backward_plan(&args->backward, made);
}

static double slope_gradient(const kilnn_prelu_backward_args *args, const int64_t *slope) {
    const int rank = args->src.rank;
    int64_t shared[KILNN_MAX_RANK] = {0}, at[KILNN_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++)
        shared[i] = args->src.shape[i] / args->weights.shape[i];
    const float *src = element_at(&args->src, slope), *grad = element_at(&args->dst_grad, slope);
    double sum = 0;
    do {
        const ptrdiff_t offset = element_at(&args->src, at) - (const float *)args->src.data;
        sum += src[offset] > 0 ? 0 : (double)src[offset] * grad[offset];
    } while (next_index(at, shared, rank));
    return sum;
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    const kilnn_prelu_backward_args *args = &((const struct args *)job->args)->backward;
    if (strcmp(output->name, "weights_grad") == 0)
        return slope_gradient(args, index);
    const double x = *element_at(&args->src, index);
    const double slope = x > 0 ? 1 : broadcast_element(&args->weights, index);
    return slope * (args->dst_grad.data ? *element_at(&args->dst_grad, index) : x);
}

const struct family prelu_family = {keys, sizeof(struct args), describe, prepare, plan, expect};
