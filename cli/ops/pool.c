// maxpool and avgpool.
#include "elements.h"
#include "operation.h"
#include "window.h"

#include <math.h>

static const struct key keys[] = {WINDOW_KEYS, {0}};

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

static bool describe(struct job *job) {
    const struct problem *problem = job->problem;
    kilnn_pool_args *args = job->args;
    struct window window;
    if (!read_window(problem, &window) || !windows_hold_data(&window))
        return false;
    args->kind = problem_named(problem, "maxpool") ? KILNN_POOL_MAX : KILNN_POOL_AVERAGE;
    args->kernel = window.kernel;
    args->stride = window.stride;
    args->padding = window.padding;
    args->dilation = window.dilation;
    kilnn_list shape =
        spatial_shape(problem_number(problem, "n"), problem_number(problem, "ic"), window.input);
    args->src = job_add_activations(job, "src", ROLE_INPUT, shape)->tensor;
    if (!succeeded(kilnn_pool_shape(args, &shape)))
        return false;
    struct operand *dst = job_add_activations(job, "dst", ROLE_OUTPUT, shape);
    if (args->kind == KILNN_POOL_MAX)
        dst->tolerance = 0;
    job->flops = element_count(&dst->tensor) * product_of(args->kernel.values, args->kernel.count);
    job->memory_bound = true;
    return true;
}

static bool prepare(struct job *job) {
    kilnn_pool_args *args = job->args;
    args->src = job_tensor(job, "src");
    args->dst = job_tensor(job, "dst");
    return true;
}

static kilnn_status plan(const void *args, kilnn_plan **made) {
    return kilnn_pool_plan(args, made);
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    (void)output;
    const kilnn_pool_args *args = job->args;
    struct window window;
    read_window(job->problem, &window);
    int64_t source[KILNN_MAX_RANK] = {index[0], index[1]};
    int64_t tap[KILNN_MAX_RANK] = {0};
    double largest = -INFINITY;
    double sum = 0;
    double count = 0;
    do {
        if (!window_source(&window, false, index + 2, tap, source + 2))
            continue;
        double value = *element_at(&args->src, source);
        largest = fmax(largest, value);
        sum += value;
        count++;
    } while (next_index(tap, window.kernel.values, window.kernel.count));
    return args->kind == KILNN_POOL_MAX ? largest : sum / count;
}

const struct family pool_family = {keys, sizeof(kilnn_pool_args), describe, prepare, plan, expect};
