// linear, in all three directions.
#include "activation.h"
#include "elements.h"
#include "operation.h"
#include "product.h"

#include <string.h>

static const struct key keys[] = {
    {"n", KEY_NUMBER, "1", 1, NULL},
    {"in", KEY_LIST, NULL, 1, NULL},
    {"oc", KEY_NUMBER, NULL, 1, NULL},
    ACTIVATION_KEY,
    DST_KEY,
    DENORMAL_KEY,
    QUANT_KEY,
    WTYPE_KEY,
    GROUP_KEY,
    {0},
};

struct args {
    bool is_forward;
    kilnn_linear_args forward;
    kilnn_linear_backward_args backward;
};

static kilnn_list before(int64_t first, kilnn_list rest) {
    kilnn_list shape = {rest.count + 1, {first}};
    memcpy(shape.values + 1, rest.values, (size_t)rest.count * sizeof(int64_t));
    return shape;
}

static bool describe(struct job *job) {
    const struct problem *problem = job->problem;
    const int64_t n = problem_number(problem, "n"), oc = problem_number(problem, "oc");
    const kilnn_list in = problem_list(problem, "in");
    if (in.count > 4)
        return fail("in has %d sizes, but may have at most 4", in.count);
    if (!problem_has(problem, "dir", "fwd") && !problem_has(problem, "act", "none"))
        return fail("act is for dir=fwd only");
    const double terms = product_of(in.values, in.count);
    job->flops = 2 * (double)n * (double)oc * terms;
    if (problem_has(problem, "dir", "fwd")) {
        job_add_activations(job, "src", ROLE_INPUT, before(n, in));
        job_add_weights(job, "weights", before(oc, in), terms);
        job_add(job, "bias", ROLE_INPUT, KILNN_LIST(oc));
        job_add(job, "dst", ROLE_OUTPUT, KILNN_LIST(n, oc));
        if (in.count > 1 && !problem_has(problem, "wtype", ""))
            return fail("wtype needs a single size for in");
        return set_matrix_types(job, (kilnn_list){in.count + 1, {oc, 1, 1, 1, 1}}, 1);
    }
    if (!check_no_product_types(problem))
        return false;
    job_add(job, "dst_grad", ROLE_INPUT, KILNN_LIST(n, oc));
    if (problem_has(problem, "dir", "bwd_d")) {
        job_add_weights(job, "weights", before(oc, in), (double)oc);
        job_add_activations(job, "src_grad", ROLE_OUTPUT, before(n, in));
        return true;
    }
    job_add_activations(job, "src", ROLE_INPUT, before(n, in));
    job_add(job, "weights_grad", ROLE_OUTPUT, before(oc, in))->free_layout =
        problem_has(problem, "weights", "packed");
    job_add(job, "bias_grad", ROLE_OUTPUT, KILNN_LIST(oc));
    return true;
}

static bool prepare(struct job *job) {
    struct args *args = job->args;
    args->is_forward = problem_has(job->problem, "dir", "fwd");
    args->forward = (kilnn_linear_args){job_tensor(job, "src"), job_tensor(job, "weights"),
                                        job_tensor(job, "bias"), job_tensor(job, "dst"),
                                        activation_post(job->problem)};
    args->backward = (kilnn_linear_backward_args){
        job_tensor(job, "src"),      job_tensor(job, "weights"),      job_tensor(job, "dst_grad"),
        job_tensor(job, "src_grad"), job_tensor(job, "weights_grad"), job_tensor(job, "bias_grad")};
    kilnn_tensor packed;
    return !args->is_forward || !job_operand(job, "weights")->free_layout ||
           (succeeded(kilnn_linear_packed_layout(&args->forward, &packed)) &&
            job_pack(job, packed, &args->forward.weights));
}

static kilnn_status plan(const void *given, kilnn_plan **made) {
    const struct args *args = given;
    return args->is_forward ? kilnn_linear_plan(&args->forward, made)
                            : kilnn_linear_backward_plan(&args->backward, made);
}

static double expect_forward(const struct job *job, const int64_t *index) {
    const kilnn_tensor src = job_tensor(job, "src"), weights = job_tensor(job, "weights");
    const kilnn_tensor bias = job_tensor(job, "bias");
    double sum = *element_at(&bias, index + 1);
    int64_t at[KILNN_MAX_RANK] = {0};
    do
        sum += (double)element_at(&src, at)[index[0] * src.strides[0]] *
               element_at(&weights, at)[index[1] * weights.strides[0]];
    while (next_index(at + 1, src.shape + 1, src.rank - 1));
    return activate(job->problem, sum);
}

// Each gradient is a sum along one axis of dst_grad, which is the first of the other factor.
static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    if (strcmp(output->name, "dst") == 0)
        return expect_forward(job, index);
    const int axis = strcmp(output->name, "src_grad") == 0;
    const bool is_bias = output->tensor.rank == 1;
    const kilnn_tensor grad = job_tensor(job, "dst_grad");
    const kilnn_tensor other = job_tensor(job, axis ? "weights" : "src");
    int64_t in_grad[KILNN_MAX_RANK] = {index[0], index[0]}, in_other[KILNN_MAX_RANK];
    memcpy(in_other, index, sizeof in_other);
    double sum = 0;
    for (int64_t i = 0; i < grad.shape[axis]; i++) {
        in_grad[axis] = in_other[0] = i;
        sum += (double)*element_at(&grad, in_grad) * (is_bias ? 1 : *element_at(&other, in_other));
    }
    return sum;
}

const struct family linear_family = {keys, sizeof(struct args), describe, prepare, plan, expect};
