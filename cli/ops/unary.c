// unary, and gelu as a short form; forward and backward.
#include "unary.h"

#include "elements.h"
#include "operation.h"

#include <math.h>

#define FORMULA(word, ours, theirs, alpha, beta, formula) \
    static double word##_of(double x) {                   \
        return formula;                                   \
    }
UNARY_FUNCTIONS(FORMULA)

#define ROW(word, ours, theirs, alpha, beta, formula) {#word, KILNN_##ours, alpha, beta, word##_of},
static const struct function {
    const char *word;
    kilnn_unary_function code;
    float alpha, beta;
    double (*of)(double x);
} functions[] = {UNARY_FUNCTIONS(ROW)};

#define CHOICE(word, ...) "|" #word
static const struct key keys[] = {
    {"f", KEY_WORD, NULL, 0, &UNARY_FUNCTIONS(CHOICE)[1]}, {"dims", KEY_LIST, NULL, 1, NULL}, {0}};

struct args {
    kilnn_unary_args forward;
    kilnn_unary_backward_args backward;
};

static const struct function *function_of(const struct problem *problem) {
    const struct function *function = functions;
    while (!names_function(problem, function->word))
        function++;
    return function;
}

static bool describe(struct job *job) {
    const kilnn_list shape = problem_list(job->problem, "dims");
    struct operand *src = job_add_activations(job, "src", ROLE_INPUT, shape);
    src->spread = 3;
    if (isnan(function_of(job->problem)->of(-1)))
        src->centre = 3.25F;
    const bool is_forward = problem_has(job->problem, "dir", "fwd");
    if (!is_forward)
        job_add_activations(job, "dst_grad", ROLE_INPUT, shape);
    job_add_activations(job, is_forward ? "dst" : "src_grad", ROLE_OUTPUT, shape);
    job->memory_bound = true;
    return true;
}

static bool prepare(struct job *job) {
    const struct function *f = function_of(job->problem);
    struct args *args = job->args;
    args->forward = (kilnn_unary_args){f->code, f->alpha, f->beta, job_tensor(job, "src"),
                                       job_tensor(job, "dst")};
    args->backward = (kilnn_unary_backward_args){.function = f->code,
                                                 .alpha = f->alpha,
                                                 .beta = f->beta,
                                                 .src = job_tensor(job, "src"),
                                                 .dst_grad = job_tensor(job, "dst_grad"),
                                                 .src_grad = job_tensor(job, "src_grad")};
    return true;
}

static kilnn_status plan(const void *given, kilnn_plan **made) {
    const struct args *args = given;
    return args->forward.dst.data ? kilnn_unary_plan(&args->forward, made)
                                  : kilnn_unary_backward_plan(&args->backward, made);
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    (void)output;
    const struct args *args = job->args;
    const struct function *f = function_of(job->problem);
    // Narrow values fall on kinks, where the slope is that of the side away from 0.
    const double x = *element_at(&args->forward.src, index), step = x > 0 ? -1e-8 : 1e-8;
    if (args->forward.dst.data)
        return f->of(x);
    return *element_at(&args->backward.dst_grad, index) * (f->of(x) - f->of(x - step)) / step;
}

const struct family unary_family = {keys, sizeof(struct args), describe, prepare, plan, expect};
const struct family gelu_family = {keys + 1, sizeof(struct args), describe, prepare, plan, expect};
