// conv and deconv.
#include "conv.h"

#include "activation.h"
#include "elements.h"
#include "operation.h"
#include "product.h"
#include "window.h"

const struct key conv_keys[] = {
    WINDOW_KEYS,
    {"oc", KEY_NUMBER, NULL, 1, NULL},
    {"g", KEY_NUMBER, "1", 1, NULL},
    ACTIVATION_KEY,
    DST_KEY,
    DENORMAL_KEY,
    QUANT_KEY,
    {0},
};

bool read_conv(struct job *job, kilnn_conv_args *args) {
    const struct problem *problem = job->problem;
    struct window window;
    if (!read_window(problem, &window))
        return false;
    int64_t in = problem_number(problem, "ic"), out = problem_number(problem, "oc");
    int64_t groups = problem_number(problem, "g");
    if (in % groups != 0 || out % groups != 0)
        return fail("g=%d must divide both ic=%d and oc=%d", (int)groups, (int)in, (int)out);
    *args = (kilnn_conv_args){.stride = window.stride,
                              .padding = window.padding,
                              .dilation = window.dilation,
                              .groups = groups,
                              .transposed = problem_named(problem, "deconv"),
                              .algorithm = problem_has(problem, "alg", "direct") ? KILNN_CONV_DIRECT
                                                                                 : KILNN_CONV_AUTO};
    kilnn_list shape = spatial_shape(problem_number(problem, "n"), in, window.input);
    args->src = kilnn_dense(NULL, KILNN_F32, shape);
    shape = args->transposed ? spatial_shape(in, out / groups, window.kernel)
                             : spatial_shape(out, in / groups, window.kernel);
    args->weights = kilnn_dense(NULL, KILNN_F32, shape);
    if (!succeeded(kilnn_conv_shape(args, &shape)))
        return false;
    args->dst = kilnn_dense(NULL, KILNN_F32, shape);
    // Each weight is used once for each pixel of the coarser image.
    const kilnn_tensor *coarse = args->transposed ? &args->src : &args->dst;
    job->flops =
        2 * element_count(coarse) / (double)coarse->shape[1] * element_count(&args->weights);
    return problem_has(problem, "dir", "fwd") || check_no_product_types(problem);
}

static bool describe(struct job *job) {
    kilnn_conv_args *args = job->args;
    if (!read_conv(job, args))
        return false;
    args->post = activation_post(job->problem);
    job_add_activations(job, "src", ROLE_INPUT, shape_of(&args->src));
    job_add_weights(job, "weights", shape_of(&args->weights),
                    element_count(&args->weights) / (double)args->dst.shape[1]);
    job_add(job, "bias", ROLE_INPUT, KILNN_LIST(args->dst.shape[1]));
    job_add_activations(job, "dst", ROLE_OUTPUT, shape_of(&args->dst));
    kilnn_list channels = {args->weights.rank, {args->weights.shape[0], 1, 1, 1, 1}};
    if (args->transposed) {
        channels.values[0] = args->groups;
        channels.values[1] = args->weights.shape[1];
    }
    return set_product_types(job, channels);
}

static bool prepare(struct job *job) {
    kilnn_conv_args *args = job->args;
    args->src = job_tensor(job, "src");
    args->weights = job_tensor(job, "weights");
    args->bias = job_tensor(job, "bias");
    args->dst = job_tensor(job, "dst");
    kilnn_tensor packed;
    return !job_operand(job, "weights")->free_layout ||
           (succeeded(kilnn_conv_packed_layout(args, &packed)) &&
            job_pack(job, packed, &args->weights));
}

static kilnn_status plan(const void *args, kilnn_plan **made) {
    return kilnn_conv_plan(args, made);
}

double conv_sum(const struct job *job, const kilnn_tensor *from, bool transposed,
                const kilnn_tensor *to, const int64_t *index) {
    kilnn_tensor weights = job_tensor(job, "weights");
    struct window window;
    read_window(job->problem, &window);
    for (int i = 0; i < window.input.count; i++)
        window.input.values[i] = from->shape[2 + i];
    int64_t groups = problem_number(job->problem, "g");
    int64_t group_in = from->shape[1] / groups, group_out = to->shape[1] / groups;
    int64_t first_in = index[1] / group_out * group_in;
    int64_t source[KILNN_MAX_RANK] = {index[0]};
    int64_t weight[KILNN_MAX_RANK] = {0};
    double sum = 0;
    do {
        if (!window_source(&window, transposed, index + 2, weight + 2, source + 2))
            continue;
        for (int64_t channel = 0; channel < group_in; channel++) {
            source[1] = first_in + channel;
            weight[0] = transposed ? source[1] : index[1];
            weight[1] = transposed ? index[1] % group_out : channel;
            sum += (double)*element_at(from, source) * *element_at(&weights, weight);
        }
    } while (next_index(weight + 2, window.kernel.values, window.kernel.count));
    return sum;
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    const kilnn_conv_args *args = job->args;
    double sum = conv_sum(job, &args->src, args->transposed, &output->tensor, index);
    return activate(job->problem, sum + *element_at(&args->bias, &index[1]));
}

const struct family conv_family = {conv_keys, sizeof(kilnn_conv_args), describe, prepare, plan,
                                   expect};
