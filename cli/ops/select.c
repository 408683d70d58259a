// select. The condition is an f32 operand, rounded to bytes before timing.
#include "elements.h"
#include "operation.h"

#include <math.h>

static const struct key keys[] = {{"dims", KEY_LIST, NULL, 1, NULL}, {0}};

static bool describe(struct job *job) {
    const kilnn_list shape = problem_list(job->problem, "dims");
    job_add_activations(job, "condition", ROLE_INPUT, shape);
    job_add_activations(job, "a", ROLE_INPUT, shape);
    job_add_activations(job, "b", ROLE_INPUT, shape);
    job_add_activations(job, "dst", ROLE_OUTPUT, shape)->tolerance = 0;
    job->memory_bound = true;
    return true;
}

static bool prepare(struct job *job) {
    kilnn_select_args *args = job->args;
    *args = (kilnn_select_args){job_tensor(job, "condition"), job_tensor(job, "a"),
                                job_tensor(job, "b"), job_tensor(job, "dst")};
    const size_t count = (size_t)element_count(&args->dst);
    const float *values = args->condition.data;
    int8_t *bytes = job_allocate(job, count);
    for (size_t i = 0; bytes && i < count; i++)
        bytes[i] = (int8_t)rintf(values[i]);
    args->condition.data = bytes;
    args->condition.type = KILNN_S8;
    return bytes != NULL;
}

static kilnn_status plan(const void *args, kilnn_plan **made) {
    return kilnn_select_plan(args, made);
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    (void)output;
    const bool takes_a = rintf(*element_at(&job_operand(job, "condition")->tensor, index)) != 0;
    return *element_at(&job_operand(job, takes_a ? "a" : "b")->tensor, index);
}

const struct family select_family = {keys,  sizeof(kilnn_select_args), describe, prepare, plan,
                                     expect};
