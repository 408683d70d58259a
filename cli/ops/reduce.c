// reduce, with the axes kept.
#include "elements.h"
#include "operation.h"

#include <math.h>

static const struct key keys[] = {{"dims", KEY_LIST, NULL, 1, NULL},
                                  {"axes", KEY_LIST, "", 0, NULL},
                                  {"kind", KEY_WORD, "sum", 0, "sum|mean|max|norm"},
                                  {0}};

static kilnn_reduce_kind kind_of(const struct problem *problem) {
    return problem_has(problem, "kind", "sum")    ? KILNN_REDUCE_SUM
           : problem_has(problem, "kind", "mean") ? KILNN_REDUCE_MEAN
           : problem_has(problem, "kind", "max")  ? KILNN_REDUCE_MAX
                                                  : KILNN_REDUCE_NORM;
}

// Row-major unless `layout` says otherwise.
static struct operand *add(struct job *job, const char *name, enum role role, kilnn_list shape) {
    struct operand *operand = job_add(job, name, role, shape);
    if (problem_has(job->problem, "layout", "nhwc") && shape.count > 2)
        operand->tensor = kilnn_channels_last(NULL, KILNN_F32, shape);
    return operand;
}

static bool describe(struct job *job) {
    kilnn_reduce_args *args = job->args;
    kilnn_list shape = problem_list(job->problem, "dims");
    args->kind = kind_of(job->problem);
    args->axes = problem_list(job->problem, "axes");
    args->keep_axes = true;
    args->p = 2;
    struct operand *src = add(job, "src", ROLE_INPUT, shape);
    args->src = src->tensor;
    if (!succeeded(kilnn_reduce_shape(args, &shape)))
        return false;
    add(job, "dst", ROLE_OUTPUT, shape);
    job->flops = element_count(&args->src);
    // The check takes outputs to be of unit scale.
    if (args->kind == KILNN_REDUCE_SUM)
        src->spread = (float)sqrt(product_of(shape.values, shape.count) / job->flops);
    job->memory_bound = true;
    return true;
}

static bool prepare(struct job *job) {
    kilnn_reduce_args *args = job->args;
    args->src = job_tensor(job, "src");
    args->dst = job_tensor(job, "dst");
    return true;
}

static kilnn_status plan(const void *args, kilnn_plan **made) {
    return kilnn_reduce_plan(args, made);
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    (void)output;
    const kilnn_reduce_args *args = job->args;
    kilnn_tensor terms = args->src;
    terms.data = element_at(&args->src, index);
    for (int axis = 0; axis < terms.rank; axis++)
        terms.shape[axis] /= args->dst.shape[axis];
    int64_t at[KILNN_MAX_RANK] = {0};
    double sum = 0, largest = -INFINITY;
    do {
        double value = *element_at(&terms, at);
        sum += args->kind == KILNN_REDUCE_NORM ? value * value : value;
        largest = fmax(largest, value);
    } while (next_index(at, terms.shape, terms.rank));
    if (args->kind == KILNN_REDUCE_MEAN)
        return sum / element_count(&terms);
    return args->kind == KILNN_REDUCE_MAX    ? largest
           : args->kind == KILNN_REDUCE_NORM ? sqrt(sum)
                                             : sum;
}

const struct family reduce_family = {keys,  sizeof(kilnn_reduce_args), describe, prepare, plan,
                                     expect};
