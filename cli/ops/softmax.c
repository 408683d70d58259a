// softmax and logsoftmax, forward and backward.
#include "elements.h"
#include "operation.h"

#include <math.h>
#include <string.h>

static const struct key keys[] = {
    {"dims", KEY_LIST, NULL, 1, NULL}, {"axis", KEY_NUMBER, "", 0, NULL}, {0}};

struct softmax_args {
    bool is_backward;
    kilnn_softmax_args forward;
    kilnn_softmax_backward_args backward;
};

// These are not always activations, so they are row-major unless `layout` says otherwise.
static struct operand *add(struct job *job, const char *name, enum role role) {
    kilnn_list shape = problem_list(job->problem, "dims");
    struct operand *operand = job_add(job, name, role, shape);
    if (problem_has(job->problem, "layout", "nhwc") && shape.count > 2)
        operand->tensor = kilnn_channels_last(NULL, KILNN_F32, shape);
    return operand;
}

static bool describe(struct job *job) {
    struct softmax_args *args = job->args;
    kilnn_list axis = problem_list(job->problem, "axis"),
               shape = problem_list(job->problem, "dims");
    args->forward.axis = args->backward.axis = axis.count ? axis : KILNN_LIST(shape.count - 1);
    args->forward.log = args->backward.log = problem_named(job->problem, "logsoftmax");
    args->is_backward = problem_has(job->problem, "dir", "bwd_d");
    struct operand *input = add(job, args->is_backward ? "dst" : "src", ROLE_INPUT);
    input->spread = 8;
    args->forward.src = input->tensor;
    if (args->is_backward) {
        add(job, "dst_grad", ROLE_INPUT);
        add(job, "src_grad", ROLE_OUTPUT);
    } else {
        add(job, "dst", ROLE_OUTPUT);
    }
    job->flops = 4 * element_count(&input->tensor);
    job->memory_bound = true;
    return succeeded(kilnn_softmax_shape(&args->forward, &shape));
}

static bool prepare(struct job *job) {
    struct softmax_args *args = job->args;
    args->forward.src = job_tensor(job, args->is_backward ? "dst" : "src");
    args->forward.dst = args->backward.dst = job_tensor(job, "dst");
    if (!args->is_backward)
        return true;
    args->backward.dst_grad = job_tensor(job, "dst_grad");
    args->backward.src_grad = job_tensor(job, "src_grad");
    return succeeded(kilnn_softmax(&args->forward));
}

static kilnn_status plan(const void *given, kilnn_plan **made) {
    const struct softmax_args *args = given;
    return args->is_backward ? kilnn_softmax_backward_plan(&args->backward, made)
                             : kilnn_softmax_plan(&args->forward, made);
}

static double line_sum(const struct softmax_args *args, const int64_t *index) {
    const kilnn_tensor *input = &args->forward.src;
    const int axis = (int)args->forward.axis.values[0];
    int64_t at[KILNN_MAX_RANK];
    memcpy(at, index, (size_t)input->rank * sizeof *at);
    double sum = 0;
    for (at[axis] = 0; at[axis] < input->shape[axis]; at[axis]++) {
        double value = *element_at(input, at);
        if (args->is_backward)
            sum += *element_at(&args->backward.dst_grad, at) * (args->backward.log ? 1 : value);
        else
            sum += exp(value);
    }
    return sum;
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    (void)output;
    const struct softmax_args *args = job->args;
    double value = *element_at(&args->forward.src, index), sum = line_sum(args, index);
    if (!args->is_backward)
        return args->forward.log ? value - log(sum) : exp(value) / sum;
    double grad = *element_at(&args->backward.dst_grad, index);
    return args->backward.log ? grad - exp(value) * sum : value * (grad - sum);
}

const struct family softmax_family = {keys,  sizeof(struct softmax_args), describe, prepare, plan,
                                      expect};
