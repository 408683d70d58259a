// matmul.
#include "activation.h"
#include "elements.h"
#include "operation.h"
#include "product.h"

static const struct key keys[] = {
    {"b", KEY_NUMBER, "1", 1, NULL},
    {"m", KEY_NUMBER, NULL, 1, NULL},
    {"k", KEY_NUMBER, NULL, 1, NULL},
    {"n", KEY_NUMBER, NULL, 1, NULL},
    ACTIVATION_KEY,
    DST_KEY,
    DENORMAL_KEY,
    QUANT_KEY,
    WTYPE_KEY,
    GROUP_KEY,
    {0},
};

static kilnn_list matrices(int64_t batch, int64_t rows, int64_t columns) {
    return batch > 1 ? KILNN_LIST(batch, rows, columns) : KILNN_LIST(rows, columns);
}

static bool describe(struct job *job) {
    int64_t b = problem_number(job->problem, "b");
    int64_t m = problem_number(job->problem, "m");
    int64_t k = problem_number(job->problem, "k");
    int64_t n = problem_number(job->problem, "n");
    job_add(job, "src", ROLE_INPUT, matrices(b, m, k));
    struct operand *weights = job_add_weights(job, "weights", matrices(b, k, n), (double)k);
    if (b > 1)
        weights->free_layout = false;
    struct operand *dst = job_add(job, "dst", ROLE_OUTPUT, matrices(b, m, n));
    job->flops = 2 * element_count(&dst->tensor) * (double)k;
    return set_matrix_types(job, b > 1 ? KILNN_LIST(1, 1, n) : KILNN_LIST(1, n), b > 1);
}

static bool prepare(struct job *job) {
    kilnn_matmul_args *args = job->args;
    args->src = job_tensor(job, "src");
    args->weights = job_tensor(job, "weights");
    args->dst = job_tensor(job, "dst");
    args->post = activation_post(job->problem);
    kilnn_tensor packed;
    return !job_operand(job, "weights")->free_layout ||
           (succeeded(kilnn_matmul_packed_layout(args, &packed)) &&
            job_pack(job, packed, &args->weights));
}

static kilnn_status plan(const void *args, kilnn_plan **made) {
    return kilnn_matmul_plan(args, made);
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    kilnn_tensor src = job_tensor(job, "src");
    kilnn_tensor weights = job_tensor(job, "weights");
    int last = output->tensor.rank - 1;
    int64_t left[KILNN_MAX_RANK] = {index[0], index[1], index[2]};
    int64_t right[KILNN_MAX_RANK] = {index[0], index[1], index[2]};
    double sum = 0;
    for (int64_t k = 0; k < src.shape[last]; k++) {
        left[last] = right[last - 1] = k;
        sum += (double)*element_at(&src, left) * *element_at(&weights, right);
    }
    return activate(job->problem, sum);
}

const struct family matmul_family = {keys,  sizeof(kilnn_matmul_args), describe, prepare, plan,
                                     expect};
