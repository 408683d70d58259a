// binary.
#include "activation.h"
#include "broadcast.h"
#include "operation.h"

static const struct key keys[] = {
    {"dims", KEY_LIST, NULL, 1, NULL},
    WITH_KEY,
    {"f", KEY_WORD, "add", 0, "add|mul|div|max|less"},
    {"order", KEY_WORD, "same", 0, "same|other"},
    ACTIVATION_KEY,
    {0},
};

static bool describe(struct job *job) {
    kilnn_list shape = problem_list(job->problem, "dims"), with;
    if (!broadcast_shape(job->problem, &with))
        return false;
    job_add_activations(job, "a", ROLE_INPUT, shape);
    struct operand *b = job_add_activations(job, "b", ROLE_INPUT, with);
    job_add_activations(job, "dst", ROLE_OUTPUT, shape);
    if (problem_has(job->problem, "order", "other"))
        b->tensor =
            (problem_has(job->problem, "layout", "nchw") ? kilnn_channels_last
                                                         : kilnn_dense)(NULL, KILNN_F32, with);
    if (problem_has(job->problem, "f", "div"))
        b->centre = 2;
    job->memory_bound = true;
    return true;
}

static bool prepare(struct job *job) {
    static const struct {
        const char *word;
        kilnn_binary_function code;
    } functions[] = {{"add", KILNN_ADD},
                     {"mul", KILNN_MULTIPLY},
                     {"div", KILNN_DIVIDE},
                     {"max", KILNN_MAXIMUM},
                     {"less", KILNN_LESS}};
    int i = 0;
    while (!problem_has(job->problem, "f", functions[i].word))
        i++;
    *(kilnn_binary_args *)job->args =
        (kilnn_binary_args){functions[i].code, job_tensor(job, "a"), job_tensor(job, "b"),
                            job_tensor(job, "dst"), activation_post(job->problem)};
    return true;
}

static kilnn_status plan(const void *args, kilnn_plan **made) {
    return kilnn_binary_plan(args, made);
}

static double combine(kilnn_binary_function function, double a, double b) {
    switch (function) {
    case KILNN_ADD:
        return a + b;
    case KILNN_MULTIPLY:
        return a * b;
    case KILNN_DIVIDE:
        return a / b;
    case KILNN_MAXIMUM:
        return fmax(a, b);
    default:
        return a < b;
    }
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    (void)output;
    const kilnn_binary_args *args = job->args;
    return activate(job->problem, combine(args->function, *element_at(&args->a, index),
                                          broadcast_element(&args->b, index)));
}

const struct family binary_family = {keys,  sizeof(kilnn_binary_args), describe, prepare, plan,
                                     expect};
