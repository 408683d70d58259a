// maxpool and avgpool, in both directions.
#include "footprint.h"
#include "operation.h"
#include "window.h"

#include <math.h>

static const struct key keys[] = {WINDOW_KEYS,
                                  {"out", KEY_LIST, "", 1, NULL},
                                  {"indices", KEY_WORD, "none", 0, "none|s32|s64"},
                                  {0}};

struct pooling {
    kilnn_pool_args forward;
    kilnn_pool_backward_args backward;
};

// A window of padding alone has no maximum to compare.
static bool windows_hold_data(const struct window *window) {
    for (int i = 0; i < window->kernel.count; i++) {
        int64_t dilation = window->dilation.values[i];
        int64_t padding = window->padding.values[i];
        if (padding > (window->kernel.values[i] - 1) * dilation ||
            (padding > 0 && dilation > window->input.values[i]))
            return fail("p=%d is too large: a window could hold padding alone", (int)padding);
    }
    return true;
}

static bool is_backward(const struct job *job) {
    return problem_has(job->problem, "dir", "bwd_d");
}

static bool read_windows(const struct problem *problem, const struct window *window,
                         kilnn_pool_args *args) {
    args->output_size = problem_list(problem, "out");
    if (!args->output_size.count) {
        args->kernel = window->kernel;
        args->stride = window->stride;
        args->padding = window->padding;
        args->dilation = window->dilation;
        return windows_hold_data(window);
    }
    for (int i = 0; i < window->kernel.count; i++)
        if (window->kernel.values[i] > 1 || window->stride.values[i] > 1 ||
            window->padding.values[i] > 0 || window->dilation.values[i] > 1)
            return fail("out sets the windows, so k, s, p and d must be left out");
    return true;
}

static bool describe(struct job *job) {
    const struct problem *problem = job->problem;
    kilnn_pool_args *args = &((struct pooling *)job->args)->forward;
    struct window window;
    if (!read_window(problem, &window) || !read_windows(problem, &window, args))
        return false;
    const bool is_max = problem_named(problem, "maxpool");
    if (!is_max && !problem_has(problem, "indices", "none"))
        return fail("only maxpool has indices");
    args->kind = is_max ? KILNN_POOL_MAX : KILNN_POOL_AVERAGE;
    kilnn_list src =
        spatial_shape(problem_number(problem, "n"), problem_number(problem, "ic"), window.input);
    kilnn_list dst;
    args->src = kilnn_dense(NULL, KILNN_F32, src);
    if (!succeeded(kilnn_pool_shape(args, &dst)))
        return false;
    if (is_max || !is_backward(job))
        job_add_activations(job, "src", ROLE_INPUT, src);
    if (is_backward(job)) {
        job_add_activations(job, "dst_grad", ROLE_INPUT, dst);
        job_add_activations(job, "src_grad", ROLE_OUTPUT, src);
    } else {
        struct operand *result = job_add_activations(job, "dst", ROLE_OUTPUT, dst);
        result->tolerance = is_max ? 0 : result->tolerance;
    }
    job->flops = args->output_size.count ? element_count(&args->src)
                                         : product_of(dst.values, dst.count) *
                                               product_of(args->kernel.values, args->kernel.count);
    job->memory_bound = true;
    return true;
}

static bool allocate_like(struct job *job, kilnn_tensor model, kilnn_type type,
                          kilnn_tensor *made) {
    *made = model;
    made->type = type;
    return job_allocate_tensor(job, made);
}

static kilnn_type index_type(const struct job *job) {
    return problem_has(job->problem, "indices", "s64") ? KILNN_S64 : KILNN_S32;
}

static bool prepare(struct job *job) {
    kilnn_pool_args *args = &((struct pooling *)job->args)->forward;
    args->src = job_tensor(job, "src");
    args->dst = job_tensor(job, "dst");
    return problem_has(job->problem, "indices", "none") ||
           allocate_like(job, args->dst, index_type(job), &args->indices);
}

static bool prepare_backward(struct job *job) {
    struct pooling *pooling = job->args;
    kilnn_pool_args *forward = &pooling->forward;
    kilnn_tensor dst_grad = job_tensor(job, "dst_grad");
    if (forward->kind == KILNN_POOL_MAX) {
        forward->src = job_tensor(job, "src");
        if (!allocate_like(job, dst_grad, dst_grad.type, &forward->dst) ||
            !allocate_like(job, dst_grad, index_type(job), &forward->indices) ||
            !succeeded(kilnn_pool(forward)))
            return false;
    }
    pooling->backward = (kilnn_pool_backward_args){.kind = forward->kind,
                                                   .dst_grad = dst_grad,
                                                   .indices = forward->indices,
                                                   .src_grad = job_tensor(job, "src_grad"),
                                                   .kernel = forward->kernel,
                                                   .stride = forward->stride,
                                                   .padding = forward->padding,
                                                   .dilation = forward->dilation,
                                                   .output_size = forward->output_size};
    return true;
}

static kilnn_status plan(const void *args, kilnn_plan **made) {
    return kilnn_pool_plan(&((const struct pooling *)args)->forward, made);
}

static kilnn_status plan_backward(const void *args, kilnn_plan **made) {
    return kilnn_pool_backward_plan(&((const struct pooling *)args)->backward, made);
}

static double share(const void *context, int axis, int64_t output, int64_t input) {
    const kilnn_pool_args *args = context;
    int64_t size = args->src.shape[2 + axis], first, last, step = 1;
    if (args->output_size.count) {
        first = output * size / args->output_size.values[axis];
        last = ((output + 1) * size - 1) / args->output_size.values[axis];
    } else {
        step = args->dilation.values[axis];
        first = output * args->stride.values[axis] - args->padding.values[axis];
        last = first + (args->kernel.values[axis] - 1) * step;
        first = first < 0 ? (first % step + step) % step : first;
        last = last < size ? last : size - 1;
    }
    if (input < first || input > last || (input - first) % step)
        return 0;
    int64_t count = (last - first) / step + 1;
    return 1 / (double)count;
}

static const float *first_maximum(const kilnn_pool_args *args, const int64_t *output) {
    const float *best = NULL;
    struct footprint window = footprint_of(share, args, false, &args->src, output);
    while (next_in_footprint(&window))
        if (!best || *element_at(&args->src, window.at) > *best)
            best = element_at(&args->src, window.at);
    return best;
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    (void)output;
    const kilnn_pool_args *args = &((const struct pooling *)job->args)->forward;
    return args->kind == KILNN_POOL_MAX
               ? *first_maximum(args, index)
               : weighted_sum(footprint_of(share, args, false, &args->src, index));
}

static double expect_backward(const struct job *job, const struct operand *output,
                              const int64_t *index) {
    (void)output;
    const struct pooling *pooling = job->args;
    const kilnn_pool_args *args = &pooling->forward;
    struct footprint windows = footprint_of(share, args, true, &pooling->backward.dst_grad, index);
    if (args->kind != KILNN_POOL_MAX)
        return weighted_sum(windows);
    double sum = 0;
    while (next_in_footprint(&windows))
        if (first_maximum(args, windows.at) == element_at(&args->src, index))
            sum += *element_at(windows.tensor, windows.at);
    return sum;
}

const struct family pool_family = {keys, sizeof(struct pooling), describe, prepare, plan, expect};
const struct family pool_backward_family = {
    keys, sizeof(struct pooling), describe, prepare_backward, plan_backward, expect_backward};
