// sum, of scaled tensors.
#include "sum.h"

#include "elements.h"
#include "operation.h"

static const struct key keys[] = {
    {"dims", KEY_LIST, NULL, 1, NULL}, {"terms", KEY_NUMBER, "2", 1, NULL}, {0}};

struct args {
    kilnn_weighted_sum_args sum;
    kilnn_tensor terms[MAX_TERMS];
};

static bool describe(struct job *job) {
    const kilnn_list shape = problem_list(job->problem, "dims");
    if (problem_number(job->problem, "terms") > MAX_TERMS)
        return fail("terms must be at most %d", MAX_TERMS);
    for (int i = 0; i < problem_number(job->problem, "terms"); i++)
        job_add_activations(job, term_names[i], ROLE_INPUT, shape);
    job_add_activations(job, "dst", ROLE_OUTPUT, shape);
    job->memory_bound = true;
    return true;
}

static bool prepare(struct job *job) {
    struct args *args = job->args;
    args->sum =
        (kilnn_weighted_sum_args){args->terms, (int32_t)problem_number(job->problem, "terms"),
                                  term_scales, job_tensor(job, "dst")};
    for (int i = 0; i < args->sum.src_count; i++)
        args->terms[i] = job_tensor(job, term_names[i]);
    return true;
}

static kilnn_status plan(const void *args, kilnn_plan **made) {
    return kilnn_weighted_sum_plan(&((const struct args *)args)->sum, made);
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    (void)output;
    const struct args *args = job->args;
    double sum = 0;
    for (int i = 0; i < args->sum.src_count; i++)
        sum += (double)term_scales[i] * *element_at(&args->terms[i], index);
    return sum;
}

const struct family sum_family = {keys, sizeof(struct args), describe, prepare, plan, expect};
