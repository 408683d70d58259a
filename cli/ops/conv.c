// conv and deconv.
#include "activation.h"
#include "elements.h"
#include "operation.h"
#include "window.h"

static const struct key keys[] = {
    WINDOW_KEYS, {"oc", KEY_NUMBER, NULL, 1, NULL}, {"g", KEY_NUMBER, "1", 1, NULL}, ACTIVATION_KEY,
    {0},
};

static bool add_inputs(struct job *job, const struct window *window, kilnn_conv_args *args) {
    int64_t batch = problem_number(job->problem, "n");
    int64_t in = problem_number(job->problem, "ic");
    int64_t out = problem_number(job->problem, "oc");
    int64_t groups = args->groups;
    if (in % groups != 0 || out % groups != 0)
        return fail("g=%d must divide both ic=%d and oc=%d", (int)groups, (int)in, (int)out);
    kilnn_list source = spatial_shape(batch, in, window->input);
    kilnn_list weights = args->transposed ? spatial_shape(in, out / groups, window->kernel)
                                          : spatial_shape(out, in / groups, window->kernel);
    double terms = product_of(weights.values, weights.count) / (double)out;
    args->src = job_add_activations(job, "src", ROLE_INPUT, source)->tensor;
    args->weights = job_add_weights(job, "weights", weights, terms)->tensor;
    job_add(job, "bias", ROLE_INPUT, KILNN_LIST(out));
    return true;
}

static bool describe(struct job *job) {
    const struct problem *problem = job->problem;
    kilnn_conv_args *args = job->args;
    struct window window;
    if (!read_window(problem, &window))
        return false;
    args->stride = window.stride;
    args->padding = window.padding;
    args->dilation = window.dilation;
    args->groups = problem_number(problem, "g");
    args->transposed = problem_named(problem, "deconv");
    args->algorithm = problem_has(problem, "alg", "direct") ? KILNN_CONV_DIRECT : KILNN_CONV_AUTO;
    args->post = activation_post(problem);
    kilnn_list shape;
    if (!add_inputs(job, &window, args) || !succeeded(kilnn_conv_shape(args, &shape)))
        return false;
    args->dst = job_add_activations(job, "dst", ROLE_OUTPUT, shape)->tensor;
    // Each weight is used once for each pixel of the coarser image.
    const kilnn_tensor *coarse = args->transposed ? &args->src : &args->dst;
    double pixels = element_count(coarse) / (double)coarse->shape[1];
    job->flops = 2 * pixels * element_count(&args->weights);
    return true;
}

static bool prepare(struct job *job) {
    kilnn_conv_args *args = job->args;
    args->src = job_tensor(job, "src");
    args->weights = job_tensor(job, "weights");
    args->bias = job_tensor(job, "bias");
    args->dst = job_tensor(job, "dst");
    kilnn_tensor packed;
    return !job_operand(job, "weights")->free_layout ||
           (succeeded(kilnn_conv_packed(args, &packed)) && job_pack(job, packed, &args->weights));
}

static kilnn_status plan(const void *args, kilnn_plan **made) {
    return kilnn_conv_plan(args, made);
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    const kilnn_conv_args *args = job->args;
    kilnn_tensor weights = job_tensor(job, "weights");
    struct window window;
    read_window(job->problem, &window);
    int64_t group_in = args->src.shape[1] / args->groups;
    int64_t group_out = output->tensor.shape[1] / args->groups;
    int64_t first_in = index[1] / group_out * group_in;
    int64_t source[KILNN_MAX_RANK] = {index[0]};
    int64_t weight[KILNN_MAX_RANK] = {0};
    double sum = *element_at(&args->bias, &index[1]);
    do {
        if (!window_source(&window, args->transposed, index + 2, weight + 2, source + 2))
            continue;
        for (int64_t channel = 0; channel < group_in; channel++) {
            source[1] = first_in + channel;
            weight[0] = args->transposed ? source[1] : index[1];
            weight[1] = args->transposed ? index[1] % group_out : channel;
            sum += (double)*element_at(&args->src, source) * *element_at(&weights, weight);
        }
    } while (next_index(weight + 2, window.kernel.values, window.kernel.count));
    return activate(job->problem, sum);
}

const struct family conv_family = {keys, sizeof(kilnn_conv_args), describe, prepare, plan, expect};
